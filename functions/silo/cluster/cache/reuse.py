"""Shares unchanged files between two versions of a dataset, by hard link."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from silo.cluster.cache.root import Cached
from silo.cluster.cache.usage import Usage
from silo.model.errors import Damaged
from silo.store.chunks import Chunk
from silo.store.compare import paired_files
from silo.store.disk import opened
from silo.store.flow import ahead
from silo.store.manifest import Manifest

THREADS = min(4, os.cpu_count() or 1)
"""More than there are cores only wait for each other."""


def manifest_of(cached: Cached) -> Manifest:
    return Manifest(
        cached.label.manifest, lambda name: (cached.folder / "manifest" / name).read_bytes()
    )


def file_mode(chunk: Chunk) -> int:
    """What a cache's file has, unless someone has changed it."""
    return stat.S_IFREG | (0o555 if chunk.kind == "exec" else 0o444)


class Reuse:
    """What `donor` can give to `tree`. One that is damaged, or evicted midway, only gives less."""

    def __init__(
        self, donor: Cached, manifest: Manifest, tree: Path, advance: Callable[[int], None]
    ) -> None:
        self.donor, self._tree, self._advance = donor, tree, advance
        self._unchanged = bytearray()  # One byte for each file of the manifest, in order.
        bytes = 0
        for before, after in paired_files(_readable_chunks(donor), manifest.unchecked()):
            if after:
                self._unchanged.append(same := before == after and after.size > 0)
                bytes += same * after.size
        self.shareable, self.shared = Usage(bytes, self._unchanged.count(True)), Usage()

    def link(self, batches: Iterable[list[Chunk]]) -> Iterator[list[Chunk]]:
        """Takes the manifest's chunks, and passes on those of the files that it has not linked."""
        unchanged = iter(self._unchanged)
        offers = ((b, [c for c in b if not c.offset and next(unchanged)]) for b in batches)
        paths: set[str] = set()
        with ThreadPoolExecutor(THREADS) as pool:
            for batch, linked in ahead(pool, lambda o: (o[0], self._link(o[1])), offers, THREADS):
                # A large file's chunks may have begun in the batch before.
                paths = (paths & {batch[0].path}) | {file.path for file in linked}
                gained = Usage(sum(file.size for file in linked), len(linked))
                self.shared += gained
                self._advance(gained.bytes)
                yield [chunk for chunk in batch if chunk.path not in paths]

    def _link(self, files: list[Chunk]) -> list[Chunk]:
        with suppress(OSError), opened(self.donor.data) as old, opened(self._tree) as new:
            # The label was written after the last file, and by the same disk's clock.
            verified_at = (self.donor.folder / "cache.json").stat().st_mtime_ns
            return [file for file in files if _link_if_untouched(file, old, new, verified_at)]
        return []


def _link_if_untouched(file: Chunk, old: int, new: int, verified_at: int) -> bool:
    try:
        found = os.lstat(file.path, dir_fd=old)
        shape = found.st_mode, found.st_size
        if shape != (file_mode(file), file.size) or found.st_mtime_ns > verified_at:
            return False
        try:
            os.link(file.path, file.path, src_dir_fd=old, dst_dir_fd=new)
        except FileExistsError:
            return os.path.samestat(found, os.lstat(file.path, dir_fd=new))
    except OSError:
        return False
    return True


def _readable_chunks(donor: Cached) -> Iterator[Chunk]:
    with suppress(Damaged, OSError):
        yield from manifest_of(donor).unchecked()
