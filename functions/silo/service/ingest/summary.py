"""What a version holds and how it differs from the one before, counted once when it is sealed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from silo.aws.cloud import Cloud
from silo.model.datasets import Change, Changes, FileType, Summary, Version
from silo.model.errors import Damaged
from silo.service.catalog.datasets import manifest_of
from silo.store.chunks import Chunk
from silo.store.compare import compared, to_fetch

TYPES_SHOWN = 12
TYPES_COUNTED = 10_000
LONGEST_SUFFIX = 12
OTHER = "other"


class Tally:
    """Counts chunks on their way into the manifest, which need then not be read back."""

    def __init__(self, cloud: Cloud, previous: Version | None) -> None:
        self._cloud, self._previous = cloud, previous
        self._files: defaultdict[str, int] = defaultdict(int)
        self._sizes: defaultdict[str, int] = defaultdict(int)
        self._changes: Counter[Change] = Counter()
        self._lacking, self._previous_is_damaged = 0, False

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for before, after, change in compared(self._previous_chunks(), chunks):
            if change:
                self._changes[change] += 1
            if after:
                self._lacking += to_fetch(before, after)
                if not after.offset and after.kind != "dir":
                    self._count(after)
                yield after

    def summary(self) -> Summary:
        files, sizes = Counter(self._files), Counter(self._sizes)
        largest = [suffix for suffix, _ in sizes.most_common() if suffix != OTHER][:TYPES_SHOWN]
        types = [FileType(suffix, files.pop(suffix), sizes.pop(suffix)) for suffix in largest]
        if files:
            types.append(FileType(OTHER, files.total(), sizes.total()))
        if self._previous is None or self._previous_is_damaged:
            return Summary(types)
        counts = self._changes["added"], self._changes["changed"], self._changes["removed"]
        return Summary(types, Changes(self._previous.number, *counts, self._lacking))

    def _previous_chunks(self) -> Iterator[Chunk]:
        try:
            if self._previous:
                yield from manifest_of(self._cloud, self._previous).unchecked()
        except Damaged:  # That must not keep a new version out.
            self._previous_is_damaged = True

    def _count(self, file: Chunk) -> None:
        suffix = _suffix(file.path)
        if suffix not in self._files and len(self._files) >= TYPES_COUNTED:
            suffix = OTHER
        self._files[suffix] += 1
        self._sizes[suffix] += file.size


def _suffix(path: str) -> str:
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return f".{suffix.lower()}" if stem and 0 < len(suffix) <= LONGEST_SUFFIX else OTHER
