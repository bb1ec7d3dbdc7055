"""What a version holds and how it differs from the one before, counted once when it is sealed."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from silo.aws.cloud import Cloud
from silo.model.datasets import Changes, FileType, Summary, Version
from silo.model.errors import Damaged
from silo.service.catalog.datasets import manifest_of
from silo.store.chunks import Chunk
from silo.store.compare import change_of, paired_files
from silo.store.manifest import Manifest

TYPES_SHOWN = 12
TYPES_COUNTED = 10_000
LONGEST_SUFFIX = 12
OTHER = "other"


def summarise(cloud: Cloud, manifest: Manifest, previous: Version | None) -> Summary:
    if previous:
        with suppress(Damaged):  # Damage to an old version must not keep a new one out.
            return _count(manifest_of(cloud, previous).unchecked(), manifest, previous.number)
    return _count((), manifest, None)


def _count(old: Iterable[Chunk], manifest: Manifest, since: int | None) -> Summary:
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    changes: Counter[str | None] = Counter()
    for before, after in paired_files(old, manifest.unchecked()):
        changes[change_of(before, after)] += 1
        if after and after.kind != "dir":
            suffix = _suffix(after.path)
            suffix = suffix if suffix in files or len(files) < TYPES_COUNTED else OTHER
            files[suffix] += 1
            sizes[suffix] += after.size
    largest = [suffix for suffix, _ in sizes.most_common() if suffix != OTHER][:TYPES_SHOWN]
    types = [FileType(suffix, files.pop(suffix), sizes.pop(suffix)) for suffix in largest]
    if files:
        types.append(FileType(OTHER, files.total(), sizes.total()))
    counts = changes["added"], changes["changed"], changes["removed"]
    return Summary(types, Changes(since, *counts) if since else None)


def _suffix(path: str) -> str:
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return f".{suffix.lower()}" if stem and 0 < len(suffix) <= LONGEST_SUFFIX else OTHER
