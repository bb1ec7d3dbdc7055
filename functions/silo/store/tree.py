"""Writes a version as plain files. It resumes by hashing what is there, so it keeps no journal."""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from silo.model.errors import Conflict
from silo.store.chunks import CHUNK_BYTES, Chunk, digest
from silo.store.disk import name_guard, start_writeback
from silo.store.flow import ahead, batched
from silo.store.manifest import SHARD_CHUNKS
from silo.store.reader import Packs, Span, plan_spans, read_span

THREADS = 6
_WRITE = os.O_WRONLY | os.O_NOFOLLOW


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
        self._mask = 0o555 if read_only else 0o777
        self._resuming = bool(os.listdir(folder))
        self._guard = name_guard(folder)
        self._folder = ""
        self._with_large_files: set[str] = set()
        self._stopped = threading.Event()

    def write(self, chunks: Iterable[Chunk], link: Callable[[Chunk], bool] | None = None) -> None:
        """`link` is offered each file, in order, and says whether it has put it in place."""
        with ThreadPoolExecutor(THREADS) as pool:
            try:
                spans = self._spans(self._lacking(chunks, link))
                for fetched in ahead(pool, self._fetch, spans, 8 * THREADS):
                    self.bytes_fetched += fetched
            finally:
                self._stopped.set()

    def protect(self) -> None:
        """Takes write permission from the folders, and from the files that needed it."""
        for folder, _, names in os.walk(self._root):
            for name in names if folder[len(self._root) :] in self._with_large_files else ():
                mode = os.lstat(path := os.path.join(folder, name)).st_mode
                if stat.S_ISREG(mode) and mode & stat.S_IWUSR:
                    os.chmod(path, mode & 0o555)
            os.chmod(folder, 0o555)

    def _spans(self, chunks: Iterable[Chunk]) -> Iterator[Span]:
        for batch in batched(chunks, SHARD_CHUNKS):
            spans = plan_spans(batch, self._packs.gap)
            self._packs.expect(spans)
            yield from spans

    def _lacking(
        self, chunks: Iterable[Chunk], link: Callable[[Chunk], bool] | None
    ) -> Iterator[Chunk]:
        """Makes folders and whatever else needs no download. Yields the rest."""
        placed = False
        for chunk in chunks:
            if not chunk.offset:
                self._guard(chunk.path)
                self._make_folders(chunk.path.rpartition("/")[0])
                placed = bool(link and link(chunk)) or self._begin(chunk)
            if placed or (chunk.size > CHUNK_BYTES and self._salvage(chunk)):
                self._advance(chunk.length)
            else:
                yield chunk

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
            self._with_large_files.add(self._folder)
        if self._resuming and self._keep(path, chunk):
            return chunk.size <= CHUNK_BYTES
        if chunk.kind == "link":
            os.symlink(chunk.target, path)
        elif not 0 < chunk.size <= CHUNK_BYTES:
            # A large file stays writable for the threads that fill it, until `protect`.
            mode = self._mode(chunk) | (stat.S_IWUSR if chunk.size else 0)
            descriptor = os.open(path, _WRITE | os.O_CREAT | os.O_EXCL, mode)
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

    def _fetch(self, span: Span) -> int:
        if self._stopped.is_set():
            return 0
        unreported = 0
        try:
            for chunk, data in read_span(self._packs, span):
                self._store(chunk, data)
                unreported += len(data)
                if unreported >= CHUNK_BYTES:
                    if self._stopped.is_set():
                        return 0
                    self._advance(unreported)
                    unreported = 0
            self._advance(unreported)
        except BaseException:
            self._stopped.set()  # A full disk stops every thread at once.
            raise
        return span.end - span.start

    def _store(self, chunk: Chunk, data: bytes | memoryview) -> None:
        whole = chunk.size <= CHUNK_BYTES
        flags = _WRITE | os.O_CREAT | os.O_EXCL if whole else _WRITE
        descriptor = os.open(self._root + chunk.path, flags, self._mode(chunk))
        try:
            written = os.pwrite(descriptor, data, chunk.offset)
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], chunk.offset + written)
            if not whole:
                start_writeback(descriptor, chunk.offset, written)
        finally:
            os.close(descriptor)

    def _mode(self, chunk: Chunk) -> int:
        return (0o777 if chunk.kind == "exec" else 0o666) & self._mask


def read_if_intact(path: str | Path, chunk: Chunk) -> bytes | None:
    """The chunk's bytes, if the file at `path` holds them."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        data = os.pread(file.fileno(), chunk.length, chunk.offset)
        if digest(data) == chunk.hash:
            return data
    return None


def _allow_writing(folder: str | Path) -> None:
    if not (mode := os.stat(folder).st_mode) & stat.S_IWUSR:
        os.chmod(folder, mode | stat.S_IWUSR)
