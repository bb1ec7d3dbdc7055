"""Joins the parts into a manifest. This is the only place where a version becomes `stored`."""

from collections.abc import Iterable, Iterator

import msgspec

from silo.aws.cloud import Cloud
from silo.aws.writes import Delete, Update
from silo.model.base import now
from silo.model.datasets import Dataset, Part, Version
from silo.model.errors import Damaged, Invalid
from silo.model.messages import Seal
from silo.service.catalog import datasets
from silo.service.ingest import versions
from silo.service.ingest.summary import Tally
from silo.store.chunks import Chunk
from silo.store.manifest import Index, Shard, write_manifest
from silo.store.merge import merged

MAX_MENDED = 50
"""At once, since they share one transaction."""


def seal(cloud: Cloud, message: Seal) -> None:
    version = versions.in_progress(cloud, message.version)
    if version is None or not versions.is_ready(version):
        return
    parts = list(cloud.table.query(Part, version=version.id))
    shards = [Shard(part.hash, part.path, part.offset) for part in parts if part.hash]
    previous = _previous(cloud, version)
    renames, tally = _Renames(), Tally(cloud, previous)
    chunks = tally.watch(renames.watch(merged(shards, cloud.work(version.id).get)))
    manifest, index = write_manifest(chunks, cloud.manifests(version.dataset).put)
    _check(version, len(parts), index)
    dataset = cloud.table.get(Dataset, id=version.dataset)
    if dataset is None or dataset.writer != version.id:
        return
    if version.base and version.epoch != dataset.epoch:
        raise Damaged("Damage was found in the version that this one builds on. Import it again.")
    mended = _mend(cloud, dataset, version, manifest, index)
    notes = (*version.notes, *renames.notes(), *(f"Version {n} is stored afresh." for n in mended))
    if previous and previous.content == index.content:
        _drop(cloud, dataset, version, previous.manifest != manifest, notes, *mended.values())
        return
    _label(cloud, dataset, version, version.number, manifest)
    sealed = {
        "manifest": manifest,
        "content": index.content,
        "files": index.files,
        "bytes": index.bytes,
        "bytes_done": index.bytes,
        "bytes_stored": index.stored,
        "summary": tally.summary(),
        "notes": notes,
    }
    tidying = {"due": versions.collection_due(dataset)} if mended else {}
    pointers = {"stored": version.id, **tidying}
    versions.end(cloud, version, "stored", sealed, pointers, *mended.values())


def _previous(cloud: Cloud, version: Version) -> Version | None:
    """The newest stored version, which stays so for as long as another is being written."""
    dataset = cloud.table.get(Dataset, id=version.dataset)
    return cloud.table.get(Version, id=dataset.stored) if dataset and dataset.stored else None


def _check(version: Version, parts: int, index: Index) -> None:
    if (parts, index.files, index.bytes) != (version.parts, version.files, version.bytes):
        raise Damaged("The parts do not add up to what was listed. Import it again.")
    if not index.files:
        raise Invalid(
            f"There are no files to import in {version.source.location}. "
            "Check the prefix, --include and --exclude."
        )


def _mend(
    cloud: Cloud, dataset: Dataset, version: Version, manifest: str, index: Index
) -> dict[int, Update]:
    """After damage, an import stores everything afresh. Versions of equal content move to it."""
    if version.base or not version.epoch:
        return {}
    equal = [old for old in datasets.all_versions(cloud, dataset) if old.content == index.content]
    suspects = [old for old in equal if old.epoch < version.epoch][:MAX_MENDED]
    for old in suspects:
        _label(cloud, dataset, version, old.number, manifest)
    # The source goes with the manifest, whose stamps mean nothing for another.
    fresh = {"manifest": manifest, "bytes_stored": index.stored, "source": version.source}
    fresh |= {"epoch": version.epoch, "damaged": False}
    return {old.number: Update(old, set=fresh) for old in suspects}


def _drop(
    cloud: Cloud,
    dataset: Dataset,
    version: Version,
    littered: bool,
    notes: tuple[str, ...],
    *mended: Update,
) -> None:
    """An unchanged source adds no version, and gives back its number, which was never stored."""
    tidying = {"due": versions.collection_due(dataset)} if littered else {}
    expires = now() + versions.WORK_KEPT
    versions.end(
        cloud,
        version,
        "stored",
        {"unchanged": True, "base": dataset.stored, "notes": notes, "expires": expires},
        {"latest": dataset.stored, "last_number": version.number - 1, **tidying},
        Delete(datasets.number_of(version)),
        *mended,
    )


def _label(cloud: Cloud, dataset: Dataset, version: Version, number: int, manifest: str) -> None:
    """Lets the silo be read without the table."""
    label = {"org": dataset.org, "org_name": dataset.org_name, "name": dataset.name}
    label |= {"source": version.source.location, "manifest": manifest}
    folder = cloud.silo / version.dataset / "versions"
    folder.put(f"{number}.json", msgspec.json.encode(label))


class _Renames:
    def __init__(self) -> None:
        self._shown: list[str] = []
        self._count = 0

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.key and not chunk.offset:
                self._count += 1
                if self._count <= versions.MAX_NOTES:
                    self._shown.append(f"{chunk.key!r} is stored as {chunk.path!r}.")
            yield chunk

    def notes(self) -> list[str]:
        rest = self._count - len(self._shown)
        return self._shown + ([f"{rest:,} more keys were renamed likewise."] if rest else [])
