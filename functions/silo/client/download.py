"""Writes a version into a user's folder, which may hold files of theirs.

Files are built under meaningless names in a hidden folder and renamed once whole and durable.
A later call resumes by hashing what it finds, so there is no journal to go stale.
"""

import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from silo.model.errors import Conflict, NotFound
from silo.model.text import examples, plural
from silo.store import disk
from silo.store.chunks import CHUNK_BYTES, Chunk, digest
from silo.store.fetch import fetch, read_if_intact, write_chunk
from silo.store.flow import batched
from silo.store.lock import alone_in
from silo.store.manifest import SHARD_CHUNKS
from silo.store.reader import Packs

PARTIAL = ".silo-partial"
Watch = Callable[[int, int], None]
"""Takes the bytes done, out of how many."""


@dataclass
class Downloaded:
    path: str
    files: int = 0
    bytes: int = 0
    files_kept: int = 0
    """Those that were there already."""
    bytes_fetched: int = 0


def download(
    chunks: Callable[[], Iterable[Chunk]], packs: Packs, folder: Path, overwrite: bool, watch: Watch
) -> Downloaded:
    """`chunks` gives the same checked chunks each time it is called."""
    folder.mkdir(parents=True, exist_ok=True)
    with alone_in(folder, f"Another download is writing to {folder}. Wait for it."):
        job = _Download(folder, packs, overwrite, watch)
        lacking = job.survey(chunks())
        files = zip(lacking, _by_file(chunks()), strict=True)
        job.write(chunk for wanted, file in files if wanted for chunk in file)
    return job.result


class _Download:
    def __init__(self, folder: Path, packs: Packs, overwrite: bool, watch: Watch) -> None:
        self.result = Downloaded(str(folder.absolute()))
        self._root, self._partial = f"{folder}/", folder / PARTIAL
        self._packs, self._overwrite, self._watch = packs, overwrite, watch
        self._resuming = self._partial.exists()
        self._done, self._counting = 0, threading.Lock()

    def survey(self, chunks: Iterable[Chunk]) -> bytearray:
        """Says of each file whether it must be written. Raises before anything has changed."""
        guard, result = disk.name_guard(Path(self._root)), self.result
        lacking, parent = bytearray(), ""
        differing: list[str] = []
        for file in _by_file(chunks):
            first = next(file)
            guard(first.path)
            if parent != (parent := first.path.rpartition("/")[0]):
                self._check_folders(parent)
            same = self._compare(first, file) if first.kind != "dir" else None
            lacking.append(not same)
            result.files += first.kind != "dir"
            result.bytes += first.size
            if same:
                result.files_kept += 1
                self._done += first.size
            elif same is False and not self._overwrite:
                differing.append(first.path)
        if not lacking:
            raise NotFound("No file matches. Patterns match whole paths; see `silo dataset ls`.")
        if differing:
            raise self._refusal(differing)
        return lacking

    def write(self, chunks: Iterable[Chunk]) -> None:
        self._advance(0)
        self._check_folders(PARTIAL)
        self._partial.mkdir(exist_ok=True)
        for batch in batched(chunks, SHARD_CHUNKS):
            with disk.synced(self._partial):
                wanted = [chunk for chunk in batch if not self._stage_unfetched(chunk)]
                fetched = fetch(self._packs, [wanted], self._store, self._advance)
            self.result.bytes_fetched += fetched
            self._publish(c for c in batch if c.offset + c.length == c.size)
        shutil.rmtree(self._partial)
        disk.sync(Path(self._root))

    def _check_folders(self, path: str) -> None:
        """A link is never followed, since it could lead out of the user's folder."""
        while path:
            found = _status(self._root + path)
            if found and not stat.S_ISDIR(found.st_mode):
                raise Conflict(f"{self._root + path} is in the way of a folder. Move it away.")
            path = path.rpartition("/")[0]

    def _compare(self, first: Chunk, rest: Iterable[Chunk]) -> bool | None:
        """Whether the file on the disk is the same, or None if there is none."""
        path = self._root + first.path
        if first.path.partition("/")[0] == PARTIAL:
            raise Conflict(f"Downloads use the name {PARTIAL}. Pass --exclude '{PARTIAL}*'.")
        if (found := _status(path)) is None:
            return None
        if stat.S_ISDIR(found.st_mode):
            raise Conflict(f"The folder {path} is in the way of a file. Move it away.")
        if first.kind == "link":
            return stat.S_ISLNK(found.st_mode) and os.readlink(path) == first.target
        return (
            stat.S_ISREG(found.st_mode)
            and found.st_size == first.size
            and (first.kind != "exec" or bool(found.st_mode & stat.S_IXUSR))
            and (not first.size or bool(read_if_intact(path, first)))
            and all(read_if_intact(path, chunk) for chunk in rest)
        )

    def _stage_unfetched(self, chunk: Chunk) -> bool:
        """Stages the chunk if that needs no download."""
        if chunk.kind == "link":
            Path(self._draft(chunk)).unlink(missing_ok=True)
            os.symlink(chunk.target, self._draft(chunk))
        elif chunk.kind == "dir":
            os.makedirs(self._root + chunk.path, exist_ok=True)
        elif not chunk.size:
            self._store(chunk, b"")
        elif self._resuming and read_if_intact(self._draft(chunk), chunk):
            self._advance(chunk.length)
        elif self._overwrite and (data := self._from_older_copy(chunk)):
            self._store(chunk, data)
            self._advance(chunk.length)
        else:
            return False
        return True

    def _from_older_copy(self, chunk: Chunk) -> bytes | None:
        path = self._root + chunk.path
        worthwhile = chunk.size > CHUNK_BYTES and os.path.isfile(path)
        return read_if_intact(path, chunk) if worthwhile else None

    def _store(self, chunk: Chunk, data: bytes | memoryview) -> None:
        mode = 0o777 if chunk.kind == "exec" else 0o666
        write_chunk(self._draft(chunk), chunk, data, os.O_CREAT, mode)

    def _publish(self, last_chunks: Iterable[Chunk]) -> None:
        parent = ""
        for chunk in last_chunks:
            if chunk.kind == "dir":
                continue
            if parent != (parent := chunk.path.rpartition("/")[0]):
                os.makedirs(self._root + parent, exist_ok=True)
            if not self._overwrite and os.path.lexists(self._root + chunk.path):
                raise self._refusal([chunk.path])
            os.replace(self._draft(chunk), self._root + chunk.path)

    def _draft(self, chunk: Chunk) -> str:
        # With kind and size in the name, what another version left is never too long or executable.
        name = digest(f"{chunk.kind} {chunk.size} {chunk.path}".encode())[:32]
        return f"{self._root}{PARTIAL}/{name}"

    def _advance(self, count: int) -> None:
        with self._counting:
            self._done += count
            self._watch(self._done, self.result.bytes)

    def _refusal(self, paths: list[str]) -> Conflict:
        return Conflict(
            f"{self._root} has {plural(len(paths), 'file')} with other content: {examples(paths)}. "
            "Pass --overwrite to replace what differs, or choose another folder."
        )


def _by_file(chunks: Iterable[Chunk]) -> Iterator[Iterator[Chunk]]:
    return (file for _, file in groupby(chunks, lambda chunk: chunk.path))


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
