"""Shares unchanged files between two versions of a dataset, by hard link."""

import marshal
import os
import stat
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from pathlib import Path

from silo.cluster.cache import linker
from silo.cluster.cache.root import Cached
from silo.cluster.cache.usage import Usage
from silo.model.errors import Damaged
from silo.store.chunks import Chunk
from silo.store.compare import compared
from silo.store.disk import opened
from silo.store.flow import ahead
from silo.store.manifest import Manifest
from silo.store.tree import READ_ONLY

LINKERS = min(8, os.cpu_count() or 1)
"""More than there are cores only wait for each other."""
WORTH_A_PROCESS = 2000


def manifest_of(cached: Cached) -> Manifest:
    return Manifest(
        cached.label.manifest, lambda name: (cached.folder / "manifest" / name).read_bytes()
    )


def file_mode(chunk: Chunk) -> int:
    """What a cache's file has, unless someone has changed it."""
    return stat.S_IFREG | (chunk.mode & READ_ONLY)


class Reuse:
    """What `donor` can give to `tree`. One that is damaged, or evicted midway, only gives less."""

    def __init__(
        self, donor: Cached, manifest: Manifest, tree: Path, advance: Callable[[int], None]
    ) -> None:
        self.donor, self._tree, self._advance = donor, tree, advance
        self._unchanged = bytearray()  # One byte for each file of the manifest, in order.
        size = 0
        for file, is_unchanged in _verdicts(donor, manifest):
            self._unchanged.append(is_unchanged)
            size += file.size if is_unchanged else 0
        self.shareable, self.shared = Usage(size, self._unchanged.count(True)), Usage()

    def link(self, batches: Iterable[list[Chunk]]) -> Iterator[list[Chunk]]:
        """Takes the manifest's chunks, and passes on those of the files that it has not linked."""
        unchanged = iter(self._unchanged)
        offers = ((b, [c for c in b if not c.offset and next(unchanged)]) for b in batches)
        paths: set[str] = set()
        with ThreadPoolExecutor(LINKERS) as pool:
            for batch, linked in ahead(pool, lambda o: (o[0], self._link(o[1])), offers, LINKERS):
                # A large file's chunks may have begun in the batch before.
                paths = (paths & {batch[0].path}) | {file.path for file in linked}
                gained = Usage(sum(file.size for file in linked), len(linked))
                self.shared += gained
                self._advance(gained.bytes)
                yield [chunk for chunk in batch if chunk.path not in paths]

    def _link(self, files: list[Chunk]) -> list[Chunk]:
        shapes = [(file.path, file_mode(file), file.size) for file in files]
        with suppress(OSError), opened(self.donor.data) as old, opened(self._tree) as new:
            # The label was written after the last file, and by the same disk's clock.
            verified_at = (self.donor.folder / "cache.json").stat().st_mtime_ns
            return list(compress(files, _run_linker(old, new, verified_at, shapes)))
        return []


def _run_linker(old: int, new: int, verified_at: int, files: list[linker.Shape]) -> bytes:
    if len(files) >= WORTH_A_PROCESS:
        # A signal to the whole group may end it midway, and the rest must still be accounted for.
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(
                [sys.executable, "-IS", linker.__file__],
                input=marshal.dumps((old, new, verified_at, files)),
                stderr=subprocess.DEVNULL,
                pass_fds=(old, new),
            )
    return linker.link(old, new, verified_at, files)


def _verdicts(donor: Cached, manifest: Manifest) -> Iterator[tuple[Chunk, bool]]:
    """Each file's first chunk, and whether `donor` has that file with the same bytes."""
    file, is_unchanged = None, False
    for _, chunk, change in compared(_readable_chunks(donor), manifest.unchecked()):
        if chunk and (file is None or file.path != chunk.path):
            if file:
                yield file, is_unchanged
            file, is_unchanged = chunk, chunk.size > 0
        if chunk and change:
            is_unchanged = False
    if file:
        yield file, is_unchanged


def _readable_chunks(donor: Cached) -> Iterator[Chunk]:
    with suppress(Damaged, OSError):
        yield from manifest_of(donor).unchecked()
