"""Joins the parts into a manifest. This is the only place where a version becomes `stored`."""

from collections.abc import Iterable, Iterator

import msgspec

from silo.aws.cloud import Cloud
from silo.aws.writes import Delete
from silo.model.base import now
from silo.model.datasets import Part, Version, VersionNumber
from silo.model.errors import Damaged, Invalid
from silo.model.messages import Seal
from silo.service import versions
from silo.store.chunks import Chunk
from silo.store.manifest import Index, Shard, write_manifest
from silo.store.merge import merged


def seal(cloud: Cloud, message: Seal) -> None:
    version = versions.in_progress(cloud, message.version)
    if version is None or not versions.is_ready(version):
        return
    parts = list(cloud.table.query(Part, version=version.id))
    shards = [Shard(part.hash, part.path, part.offset) for part in parts if part.hash]
    renames = _Renames()
    chunks = renames.watch(merged(shards, cloud.work(version.id).get))
    manifest, index = write_manifest(chunks, cloud.manifests(version.dataset).put)
    _check(version, len(parts), index)
    base = cloud.table.get(Version, id=version.base or "")
    if base and base.content == index.content:
        _drop(cloud, version, base)
        return
    _label(cloud, version, manifest)
    sealed = {
        "manifest": manifest,
        "content": index.content,
        "files": index.files,
        "bytes": index.bytes,
        "bytes_done": index.bytes,
        "bytes_stored": index.stored,
        "notes": (*version.notes, *renames.notes()),
    }
    versions.end(cloud, version, "stored", sealed, {"stored": version.id})


def _check(version: Version, parts: int, index: Index) -> None:
    if (parts, index.files, index.bytes) != (version.parts, version.files, version.bytes):
        raise Damaged("The parts do not add up to what was listed. Import it again.")
    if not index.files:
        raise Invalid(
            f"There are no files to import in {version.source.location}. "
            "Check the prefix, --include and --exclude."
        )


def _drop(cloud: Cloud, version: Version, base: Version) -> None:
    """An unchanged source adds no version, and gives its number back."""
    versions.end(
        cloud,
        version,
        "stored",
        {"unchanged": True, "expires": now() + versions.WORK_KEPT},
        {"latest": base.id, "last_number": version.number - 1},
        Delete(VersionNumber(dataset=version.dataset, number=version.number, id=version.id)),
    )


def _label(cloud: Cloud, version: Version, manifest: str) -> None:
    """Lets the silo be read without the table."""
    label = {"org": version.org, "source": version.source.location, "manifest": manifest}
    folder = cloud.silo / version.dataset / "versions"
    folder.put(f"{version.number}.json", msgspec.json.encode(label))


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
