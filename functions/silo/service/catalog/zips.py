"""Zips for those who have only HTTP. A worker builds each once, and it is kept for a week."""

import time

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.multipart import writing
from silo.aws.packs import StoredPacks
from silo.aws.writes import Create, Update
from silo.model.base import DAY, MINUTE, moment, now
from silo.model.datasets import Version
from silo.model.errors import Invalid, NotFound, SiloError, error_for
from silo.model.results import MAX_ZIP_BYTES, MAX_ZIP_FILES, BuildZip, ResultInfo, Zip
from silo.model.text import size
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets, results
from silo.store.chunks import digest
from silo.store.files import typed_path
from silo.store.zip import Selection, write_zip

WAIT_SECONDS = 20
"""The gateway allows a request 30."""
LEASE = 2 * MINUTE
KEPT = 7 * DAY
FAILURE_KEPT = MINUTE


def link(actor: Actor, text: str, only: str = "") -> str | None:
    """A signed URL. None means that the zip is on its way: ask again."""
    started = time.monotonic()
    while not (url := _link(actor, text, typed_path(only))):
        waited = time.monotonic() - started
        if waited >= WAIT_SECONDS:
            break
        time.sleep(min(1.0, 0.1 + waited / 5))
    return url


def build(cloud: Cloud, message: BuildZip) -> None:
    """Two workers would write the same bytes, so the claim only saves work."""
    job = cloud.table.get(Zip, version=message.version, key=message.key)
    if not (job and _move(cloud, job, "queued", "building", LEASE)):
        return
    try:
        _write(cloud, job)
    except (Invalid, NotFound) as error:
        _move(cloud, job, "building", "failed", FAILURE_KEPT, error=str(error), status=error.status)
    except Exception:
        _move(cloud, job, "building", "queued", LEASE)
        raise
    else:
        cloud.table.write(Update(job, set={"state": "ready", "expires": now() + KEPT}))


def give_up(cloud: Cloud, message: BuildZip, reason: str) -> None:
    if job := cloud.table.get(Zip, version=message.version, key=message.key):
        _move(cloud, job, "queued", "failed", FAILURE_KEPT, error=reason, status=SiloError.status)


def _link(actor: Actor, text: str, only: str) -> str | None:
    cloud, result, key = actor.cloud, results.show(actor, text), digest(only.encode())
    if result.state == "checking":
        return None
    result.check_stored()
    job = cloud.table.get(Zip, version=result.version_id, key=key)
    if job is None:
        _request(cloud, result, only, key)
    elif job.state == "failed":
        raise error_for(job.status)(job.error)
    return _folder(cloud, job).link(key) if job and job.state == "ready" else None


def _request(cloud: Cloud, result: ResultInfo, only: str, key: str) -> None:
    if not only:
        _check_size(result.files, result.bytes)
    job = Zip(
        version=result.version_id, key=key, only=only, name=result.zip_name, expires=now() + LEASE
    )
    if cloud.table.write(Create(job)):
        cloud.queues.send(BuildZip(job.version, key))


def _write(cloud: Cloud, job: Zip) -> None:
    version = cloud.table.get(Version, id=job.version)
    assert version is not None, "the record of a stored version is never removed"
    selection = Selection(datasets.manifest_of(cloud, version), job.only)
    _check_size(selection.files, selection.bytes)
    renewed = now()

    def renew(done: int, total: int) -> None:
        nonlocal renewed
        if now() - renewed > LEASE / 4:
            renewed = now()
            _move(cloud, job, "building", "building", LEASE)

    packs = StoredPacks(cloud.packs(version.dataset))
    with writing(_folder(cloud, job), job.key, "application/zip", job.name) as write:
        write_zip(selection, packs, moment(version.created_at), write, renew)


def _check_size(files: int, bytes: int) -> None:
    if files > MAX_ZIP_FILES or bytes > MAX_ZIP_BYTES:
        raise Invalid(
            f"The service zips up to {size(MAX_ZIP_BYTES)} and {MAX_ZIP_FILES:,} files, and this "
            f"is {size(bytes)} in {files:,}. Use `silo results get`, or ask for a part with `only`."
        )


def _move(cloud: Cloud, job: Zip, old: str, new: str, seconds: int, **more: object) -> bool:
    changes = {"state": new, "expires": now() + seconds, **more}
    return cloud.table.write(Update(job, set=changes, when={"state": old}))


def _folder(cloud: Cloud, job: Zip) -> Folder:
    return cloud.work(job.version) / "zips"
