"""A version's life, whatever its source: it begins, takes parts, and ends exactly once."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec.structs import replace

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Fields, Update, Write
from silo.model.base import DAY, MINUTE, Event, now
from silo.model.datasets import (
    IN_PROGRESS,
    MAX_BYTES,
    MAX_FILES,
    UNDO_SECONDS,
    Dataset,
    Noun,
    Part,
    PlanPage,
    Version,
    VersionState,
)
from silo.model.errors import Conflict, Invalid, Unavailable
from silo.model.messages import Copy, Seal
from silo.model.names import checked_name, new_id
from silo.model.sources import Keys, SourceSpec
from silo.model.text import size
from silo.service.accounts.access import Actor, find_id
from silo.service.catalog.datasets import number_of, own_name
from silo.service.events import commit, event
from silo.store.chunks import Chunk, digest, place
from silo.store.manifest import write_shard

STALL = MINUTE
WORK_KEPT = 14 * DAY
MAX_NOTES = 20
RUNNING = {"state": IN_PROGRESS}
_plan_page = lru_cache(1)(Folder.get_by_hash)  # One may be megabytes, and holds many parts.


def begin(
    actor: Actor,
    name: str,
    source: SourceSpec,
    keys: Keys | None = None,
    *,
    replace_source: bool = False,
    notes: Sequence[str] = (),
    noun: Noun = "dataset",
) -> tuple[Dataset, Version]:
    """Opens the next version of `name`, which is created if it is new. Results have no quota."""
    cloud, id, name = actor.cloud, new_id("ver"), checked_name(name)
    writes: list[Write]
    found = cloud.table.get(Dataset, id=find_id(cloud, actor.org.id, noun, name) or "")
    base = None
    if found and not found.deleted_at:
        base = _base_for(cloud, found, source, replace_source)
        dataset = replace(found, last_number=found.last_number + 1, latest=id, writer=id)
        numbering = {"last_number": dataset.last_number, "latest": id}
        writes = [revise(found, **numbering, writer=id, retryable=None)]
    else:
        dataset = Dataset(
            id=new_id("ds"),
            org=actor.org.id,
            org_name=actor.org.name,
            name=name,
            noun=noun,
            created_by=actor.user.id,
            last_number=1,
            latest=id,
            writer=id,
        )
        writes = [Create(dataset), Create(own_name(dataset))]
    version = Version(
        id=id,
        dataset=dataset.id,
        org=dataset.org,
        number=dataset.last_number,
        source=source,
        keys=cloud.vault.lock(keys, id) if keys else None,
        epoch=dataset.epoch,
        base=base,
        quota_bytes=quota_for(actor, dataset),
        created_by=actor.user.id,
        created_at=now(),
        progressed_at=now(),
        due=now() + STALL,
        notes=tuple(notes),
    )
    started = announcement("Import Started", dataset, version, actor.user.email)
    if not commit(cloud, started, *writes, Create(version), Create(number_of(version))):
        raise Conflict(f"{name!r} was changed at the same moment. Try again.", field="name")
    return dataset, version


def in_progress(cloud: Cloud, id: str) -> Version | None:
    version = cloud.table.get(Version, id=id)
    return version if version and version.state in IN_PROGRESS else None


def add_page(
    cloud: Cloud,
    version: Version,
    work: Sequence[object],
    *,
    files: int,
    bytes: int,
    cursor: str | None,
    notes: Iterable[str] = (),
) -> Version | None:
    """Numbers one part for each item of `work` and queues them. No cursor ends the plan.

    Returns None if another planner wrote this page first, or the version has ended.
    """
    after = replace(
        version,
        state="importing",
        cursor=cursor,
        planned=cursor is None,
        pages=version.pages + 1,
        parts=version.parts + len(work),
        files=version.files + files,
        bytes=version.bytes + bytes,
        notes=(*version.notes, *notes)[:MAX_NOTES],
    )
    check_size(after, after.files, after.bytes)
    names = ("state", "cursor", "planned", "pages", "parts", "notes")
    changes = {name: getattr(after, name) for name in names} | progress()
    unmoved = _this_attempt(version) | {"pages": version.pages}
    counts = {"files": files, "bytes": bytes}  # Added, since finished parts may add to them too.
    writes: list[Write] = [Update(version, set=changes, add=counts, when=unmoved)]
    data = msgspec.json.encode(work)
    page = PlanPage(
        version=version.id,
        first=version.parts,
        count=len(work),
        hash=digest(data),
        expires=now() + WORK_KEPT,
    )
    if work:
        cloud.work(version.id).put(page.hash, data)
        writes.append(Create(page))
    if not cloud.table.write(*writes):
        return None
    cloud.queues.send(*copies(version, page))
    if after.planned:
        seal_if_ready(cloud, version.id)
    return after


def copies(version: Version, page: PlanPage) -> list[Copy]:
    return [
        version.source.WORK(page.version, page.first + n, page.hash, n) for n in range(page.count)
    ]


def work_for(cloud: Cloud, message: Copy) -> tuple[Version, msgspec.Raw] | None:
    """The part's work, as JSON, unless it is done or no longer wanted."""
    version = in_progress(cloud, message.version)
    if version is None:
        return None
    if cloud.table.get(Part, version=version.id, number=message.part):
        seal_if_ready(cloud, version.id)  # The worker that did it may have died just after.
        return None
    page = _plan_page(cloud.work(version.id), message.page)
    return version, msgspec.json.decode(page, type=list[msgspec.Raw])[message.index]


def finish_part(
    cloud: Cloud,
    version: Version,
    number: int,
    chunks: list[Chunk],
    *,
    done: int,
    copied: int,
    files: int = 0,
    bytes: int = 0,
) -> None:
    """Records a part whose packs are all in the silo. Only the first worker to do so counts.

    `files` and `bytes` are for output that the plan could not count in advance.
    """
    part = Part(version=version.id, number=number, hash=None, expires=now() + WORK_KEPT)
    if chunks:
        shard = write_shard(sorted(chunks, key=place), cloud.work(version.id).put)
        part = replace(part, hash=shard.hash, path=shard.path, offset=shard.offset)
    counts = {"parts_done": 1, "bytes_done": done, "bytes_copied": copied}
    counts |= {"files": files, "bytes": bytes}
    counted = Update(version, set=progress(), add=counts, when=_this_attempt(version))
    cloud.table.write(Create(part), counted)
    seal_if_ready(cloud, version.id)


def resend(cloud: Cloud, version: Version, most: int) -> None:
    """Queues what is left to do, but no more than `most` parts."""
    if not version.planned and (planner := version.source.planner(version.id)):
        cloud.queues.send(planner)
    done = {part.number for part in cloud.table.query(Part, version=version.id)}
    pages = cloud.table.query(PlanPage, version=version.id)
    missing = (copy for page in pages for copy in copies(version, page) if copy.part not in done)
    cloud.queues.send(*islice(missing, most))
    seal_if_ready(cloud, version.id)


def seal_if_ready(cloud: Cloud, id: str) -> None:
    if (version := in_progress(cloud, id)) and is_ready(version):
        cloud.queues.send(Seal(id))


def is_ready(version: Version) -> bool:
    return version.planned and version.parts_done == version.parts


def fail(cloud: Cloud, id: str, reason: str) -> None:
    if version := in_progress(cloud, id):
        end(cloud, version, "failed", {"error": reason})


def end(
    cloud: Cloud,
    version: Version,
    state: VersionState,
    changes: Fields,
    dataset_changes: Fields | None = None,
    *also: Write,
    by: str | None = None,
) -> bool:
    """The only way out of progress: it erases the keys and frees the dataset."""
    dataset = cloud.table.get(Dataset, id=version.dataset)
    assert dataset is not None, "a dataset outlives the version that is writing to it"
    title = "Version Unchanged" if changes.get("unchanged") else f"Version {state.title()}"
    freed = {**(dataset_changes or {}), "writer": None}
    if state != "stored":
        freed |= {"retryable": version.id, "due": collection_due(dataset)}
    # A new version stays due until its followers have asked for it.
    is_new = state == "stored" and not changes.get("unchanged")
    ended = {**changes, "state": state, "keys": None, "due": now() + STALL if is_new else None}
    return commit(
        cloud,
        announcement(title, dataset, version, by, error=str(changes.get("error", "")) or None),
        Update(version, set=ended, when=_this_attempt(version)),
        Update(dataset, set=freed, add={"revision": 1}, when={"writer": version.id}),
        *also,
    )


def revise(dataset: Dataset, /, **changes: object) -> Update:
    """A change that holds only if neither the dataset nor a version changed since it was read."""
    return Update(dataset, set=changes, add={"revision": 1}, when={"revision": dataset.revision})


def collection_due(dataset: Dataset) -> int:
    """For a change that leaves packs behind. An earlier collection schedules the next itself."""
    return dataset.due or now() + UNDO_SECONDS


def check_idle(dataset: Dataset) -> None:
    if dataset.collecting:
        raise Unavailable(f"{dataset.name!r} is being cleaned up. Try again in a minute.", wait=60)
    if dataset.writer:
        raise Conflict(
            f"{dataset.name!r} is still importing version {dataset.last_number}. "
            "Wait for it, or stop it with `silo dataset cancel`.",
            field="name",
        )


def quota_for(actor: Actor, dataset: Dataset) -> int:
    if dataset.noun == "result":
        return MAX_BYTES
    return actor.org.quota_bytes or actor.cloud.settings.quota_bytes


def check_size(version: Version, files: int, bytes: int) -> None:
    narrow = "Narrow it with a prefix, --include or --exclude"
    if files > MAX_FILES or bytes > MAX_BYTES:
        raise Invalid(
            f"A version holds at most {MAX_FILES:,} files and {size(MAX_BYTES)}. {narrow}."
        )
    if bytes > version.quota_bytes:
        raise Invalid(
            f"The source is over the quota of {size(version.quota_bytes)} for one version. "
            f"{narrow}, or ask an operator to run `silo org quota`."
        )


def progress() -> dict[str, object]:
    return {"progressed_at": now(), "due": now() + STALL}


def announcement(
    title: str, dataset: Dataset, version: Version, by: str | None, **more: str | None
) -> Event:
    return event(
        title,
        dataset.org,
        by,
        dataset=dataset.id,
        name=dataset.name,
        version=version.number,
        version_id=version.id,
        **more,
    )


def _this_attempt(version: Version) -> dict[str, object]:
    # Between two attempts, a collector may have removed what a slow worker had just written.
    return {**RUNNING, "attempt": version.attempt}


def _base_for(
    cloud: Cloud, dataset: Dataset, source: SourceSpec, replace_source: bool
) -> str | None:
    check_idle(dataset)
    base = cloud.table.get(Version, id=dataset.stored or "")
    if base and base.source.location != source.location and not replace_source:
        raise Conflict(
            f"{dataset.name!r} comes from {base.source.location}. Choose another name, or "
            "replace the source (--replace-source) to make this its next version.",
            field="name",
        )
    return base.id if base and base.epoch == dataset.epoch else None
