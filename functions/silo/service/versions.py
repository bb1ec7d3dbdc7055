"""A version's life, whatever its source: it begins, takes parts, and ends exactly once."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Fields, Update, Write
from silo.model.base import DAY, MINUTE, Event, Name, now
from silo.model.datasets import (
    IN_PROGRESS,
    MAX_BYTES,
    MAX_FILES,
    Dataset,
    Part,
    PlanPage,
    Version,
    VersionNumber,
    VersionState,
)
from silo.model.errors import Conflict, Invalid
from silo.model.messages import Copy, Seal
from silo.model.names import checked_name, new_id
from silo.model.sources import Keys, SourceSpec
from silo.model.text import size
from silo.service.access import Actor, find_id
from silo.service.events import commit, event
from silo.store.chunks import Chunk, digest, place
from silo.store.manifest import write_shard

STALL = MINUTE
WORK_KEPT = 14 * DAY
MAX_NOTES = 20
RUNNING = {"state": IN_PROGRESS}


def begin(
    actor: Actor,
    name: str,
    source: SourceSpec,
    keys: Keys | None = None,
    *,
    replace_source: bool = False,
    notes: Sequence[str] = (),
) -> tuple[Dataset, Version]:
    """Opens the next version of `name`, which is created if it is new."""
    cloud, id, name = actor.cloud, new_id("ver"), checked_name(name)
    writes: list[Write]
    if found := cloud.table.get(Dataset, id=find_id(cloud, actor.org.id, "dataset", name) or ""):
        _check_next(cloud, found, source, replace_source)
        dataset = replace(found, last_number=found.last_number + 1, latest=id, writer=id)
        changes = {"last_number": dataset.last_number, "latest": id, "writer": id}
        unmoved = {"writer": None, "latest": found.latest, "stored": found.stored}
        writes = [Update(found, set=changes, when=unmoved)]
    else:
        dataset = Dataset(
            id=new_id("ds"),
            org=actor.org.id,
            org_name=actor.org.name,
            name=name,
            created_by=actor.user.id,
            last_number=1,
            latest=id,
            writer=id,
        )
        named = Name(scope=actor.org.id, noun="dataset", name=name, id=dataset.id)
        writes = [Create(dataset), Create(named)]
    version = Version(
        id=id,
        dataset=dataset.id,
        org=dataset.org,
        number=dataset.last_number,
        source=source,
        keys=cloud.vault.lock(keys, id) if keys else None,
        base=dataset.stored,
        quota_bytes=actor.org.quota_bytes or cloud.settings.quota_bytes,
        created_by=actor.user.id,
        created_at=now(),
        progressed_at=now(),
        due=now() + STALL,
        notes=tuple(notes),
    )
    numbered = VersionNumber(dataset=dataset.id, number=version.number, id=id)
    started = announcement("Import Started", dataset, version, actor.user.email)
    if not commit(cloud, started, *writes, Create(version), Create(numbered)):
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
    names = ("state", "cursor", "planned", "pages", "parts", "files", "bytes", "notes")
    changes = {name: getattr(after, name) for name in names} | progress()
    writes: list[Write] = [Update(version, set=changes, when=RUNNING | {"pages": version.pages})]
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
    page = msgspec.json.decode(cloud.work(version.id).get(message.page), type=list[msgspec.Raw])
    return version, page[message.index]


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
    cloud.table.write(Create(part), Update(version, set=progress(), add=counts, when=RUNNING))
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
    return commit(
        cloud,
        announcement(title, dataset, version, by, error=str(changes.get("error", "")) or None),
        Update(version, set={**changes, "state": state, "keys": None, "due": None}, when=RUNNING),
        Update(
            dataset, set={**(dataset_changes or {}), "writer": None}, when={"writer": version.id}
        ),
        *also,
    )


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


def _check_next(cloud: Cloud, dataset: Dataset, source: SourceSpec, replace_source: bool) -> None:
    if dataset.writer:
        raise Conflict(
            f"{dataset.name!r} is still importing version {dataset.last_number}. "
            "Wait for it, or stop it with `silo dataset cancel`.",
            field="name",
        )
    base = cloud.table.get(Version, id=dataset.stored or "")
    if base and base.source.location != source.location and not replace_source:
        raise Conflict(
            f"{dataset.name!r} comes from {base.source.location}. Choose another --name, or "
            "pass --replace-source to make this its next version.",
            field="name",
        )
