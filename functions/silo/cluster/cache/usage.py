"""What the caches take. A file that several versions share counts once."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from silo.cluster.cache.root import Cached, Root


@dataclass(frozen=True)
class Usage:
    bytes: int = 0
    inodes: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.bytes + other.bytes, self.inodes + other.inodes)

    def __sub__(self, other: "Usage") -> "Usage":
        """Never below zero."""
        return Usage(max(0, self.bytes - other.bytes), max(0, self.inodes - other.inodes))

    def __bool__(self) -> bool:
        return bool(self.bytes or self.inodes)


class _Ledger(msgspec.Struct):
    """Saves walking a dataset's versions for as long as they are these."""

    versions: list[str]
    usage: Usage


def total(root: Root) -> Usage:
    return sum(map(measure, by_dataset(root.trees()).values()), Usage())


def by_dataset(trees: Iterable[Cached]) -> dict[str, list[Cached]]:
    found = defaultdict(list)
    for tree in trees:
        found[tree.label.dataset].append(tree)
    return found


def measure(trees: Sequence[Cached]) -> Usage:
    """Of some versions of one dataset."""
    if len(trees) < 2:
        return sum((Usage(t.label.bytes, t.label.files + t.label.folders) for t in trees), Usage())
    with suppress(OSError, msgspec.DecodeError):
        ledger = msgspec.json.decode(_ledger(trees[0]).read_bytes(), type=_Ledger)
        if ledger.versions == _ids(trees):
            return ledger.usage
    size, inodes, seen = 0, sum(tree.label.folders for tree in trees), set()
    for found in (found for tree in trees for found in _files(tree.data)):
        if found.st_ino not in seen:
            size += found.st_size if stat.S_ISREG(found.st_mode) else 0
            inodes += 1
            if found.st_nlink > 1:
                seen.add(found.st_ino)
    remember(trees, Usage(size, inodes))
    return Usage(size, inodes)


def remember(trees: Sequence[Cached], usage: Usage) -> None:
    with suppress(OSError):
        _ledger(trees[0]).write_bytes(msgspec.json.encode(_Ledger(_ids(trees), usage)))


def forget(tree: Cached) -> None:
    _ledger(tree).unlink(missing_ok=True)


def written(staging: Path) -> Usage:
    """What an unfinished fill has added to the disk."""
    size = inodes = 0
    for found in _files(staging / "data"):
        if found.st_nlink == 1:
            size, inodes = size + min(found.st_size, found.st_blocks * 512), inodes + 1
    return Usage(size, inodes)


def _files(top: Path) -> Iterator[os.stat_result]:
    folders = [str(top)]
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.stat(follow_symlinks=False)


def _ledger(tree: Cached) -> Path:
    return tree.folder.with_name(".usage")


def _ids(trees: Sequence[Cached]) -> list[str]:
    return sorted(tree.label.version_id for tree in trees)
