"""Writes a version as plain files. It resumes by hashing what is there, so it keeps no journal."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from silo.model.errors import Conflict
from silo.store.chunks import CHUNK_BYTES, Chunk
from silo.store.disk import name_guard
from silo.store.fetch import fetch, read_if_intact, write_chunk
from silo.store.flow import batched
from silo.store.manifest import SHARD_CHUNKS
from silo.store.reader import Packs

READ_ONLY = 0o555
Stage = Callable[[Iterable[list[Chunk]]], Iterator[list[Chunk]]]


class TreeWriter:
    """Makes `folder` hold the chunks given, which must have passed `rules.checked`.

    `advance` hears of each step, in bytes of files, from any thread, and may raise to stop.
    `donor` is a tree that may hold some of the same chunks at the same paths.
    """

    def __init__(
        self,
        folder: Path,
        packs: Packs,
        advance: Callable[[int], None] = lambda count: None,
        *,
        read_only: bool = False,
        donor: Path | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _allow_writing(folder)
        self.bytes_fetched = 0
        self._root, self._donor = f"{folder}/", donor
        self._packs, self._advance = packs, advance
        self._mask = READ_ONLY if read_only else 0o777
        self._resuming = bool(os.listdir(folder))
        self._guard = name_guard(folder)
        self._folder = ""
        self._with_large_files: set[str] = set()

    def write(self, chunks: Iterable[Chunk], link: Stage = iter) -> None:
        """`link` may put whole files in place itself, and passes on the chunks of the rest."""
        batches = link(map(self._with_folders, batched(chunks, SHARD_CHUNKS)))
        lacking = ([chunk for chunk in batch if not self._has(chunk)] for batch in batches)
        self.bytes_fetched += fetch(self._packs, lacking, self._store, self._advance)

    def protect(self) -> None:
        """Takes write permission from the folders, and from the files that needed it."""
        for folder, _, names in os.walk(self._root):
            for name in names if folder[len(self._root) :] in self._with_large_files else ():
                mode = os.lstat(path := os.path.join(folder, name)).st_mode
                if stat.S_ISREG(mode) and mode & stat.S_IWUSR:
                    os.chmod(path, mode & READ_ONLY)
            os.chmod(folder, READ_ONLY)

    def _with_folders(self, batch: list[Chunk]) -> list[Chunk]:
        for path in [chunk.path for chunk in batch if not chunk.offset]:
            self._guard(path)
            if (folder := path.rpartition("/")[0]) != self._folder:
                self._make_folders(folder)
        return batch

    def _has(self, chunk: Chunk) -> bool:
        """Puts the chunk in place, if that needs no download."""
        is_complete = not chunk.offset and self._begin(chunk)
        placed = is_complete or (chunk.size > CHUNK_BYTES and self._salvage(chunk))
        if placed:
            self._advance(chunk.length)
        return placed

    def _make_folders(self, folder: str) -> None:
        # Paths are sorted, so the folders shared with the previous path are the only ones made.
        if folder and not f"{self._folder}/".startswith(f"{folder}/"):
            self._make_folders(folder.rpartition("/")[0])
            try:
                os.mkdir(self._root + folder)
            except FileExistsError:
                if not stat.S_ISDIR(os.lstat(self._root + folder).st_mode):
                    raise Conflict(
                        f"{self._root + folder} is in the way of a folder. Move it away."
                    ) from None
                _allow_writing(self._root + folder)
        self._folder = folder

    def _begin(self, chunk: Chunk) -> bool:
        """Readies a file's place. True if that already completes it."""
        path = self._root + chunk.path
        if chunk.kind == "dir":
            return True
        if chunk.size > CHUNK_BYTES:
            self._with_large_files.add(chunk.path.rpartition("/")[0])
        if self._resuming and self._keep(path, chunk):
            return chunk.size <= CHUNK_BYTES
        if chunk.kind == "link":
            os.symlink(chunk.target, path)
        elif not 0 < chunk.size <= CHUNK_BYTES:
            # A large file stays writable for the threads that fill it, until `protect`.
            mode = (chunk.mode & self._mask) | (stat.S_IWUSR if chunk.size else 0)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            os.ftruncate(descriptor, chunk.size)
            os.close(descriptor)
        return not chunk.size

    def _keep(self, path: str, chunk: Chunk) -> bool:
        """Whether what is at `path` can stay. If not, it is removed."""
        try:
            found = os.lstat(path)
        except FileNotFoundError:
            return False
        if (
            stat.S_ISREG(found.st_mode)
            and chunk.kind != "link"
            and found.st_size == chunk.size
            and bool(found.st_mode & stat.S_IXUSR) == (chunk.kind == "exec")
        ):
            if chunk.size <= CHUNK_BYTES:
                if not chunk.size or read_if_intact(path, chunk):
                    return True
            elif found.st_nlink == 1:  # Writing into a shared inode would change another tree.
                os.chmod(path, found.st_mode | stat.S_IWUSR)
                return True
        os.unlink(path)
        return False

    def _salvage(self, chunk: Chunk) -> bool:
        if self._resuming and read_if_intact(self._root + chunk.path, chunk):
            return True
        if self._donor and (data := read_if_intact(self._donor / chunk.path, chunk)):
            self._store(chunk, data)
            return True
        return False

    def _store(self, chunk: Chunk, data: bytes | memoryview) -> None:
        flags = os.O_CREAT | os.O_EXCL if chunk.size <= CHUNK_BYTES else 0
        write_chunk(self._root + chunk.path, chunk, data, flags, chunk.mode & self._mask)


def _allow_writing(folder: str | Path) -> None:
    if not (mode := os.stat(folder).st_mode) & stat.S_IWUSR:
        os.chmod(folder, mode | stat.S_IWUSR)
