"""The one writer of packs."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Self

import zstandard
from msgspec.structs import replace

from silo.store.chunks import CHUNK_BYTES, Chunk, Place, digest
from silo.store.manifest import Put

PACK_HEADER = b"SILOPK1\n"
PACK_BYTES = 16 << 20
SAMPLE_BYTES = 32 << 10
UPLOADS = 4


class PackWriter:
    """Packs chunks in the order given, so the same input always gives the same packs.

    `chunks` is complete, and every pack stored, once the `with` block has ended.
    """

    def __init__(self, put: Put) -> None:
        self.chunks: list[Chunk] = []
        self._put = put
        self._zstd = zstandard.ZstdCompressor(level=1)
        self._pool = ThreadPoolExecutor(UPLOADS)
        self._uploads: deque[Future[None]] = deque()
        self._start_pack()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self._end_pack()
                for upload in self._uploads:
                    upload.result()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def add(self, chunk: Chunk, data: bytes | memoryview = b"", known: Chunk | None = None) -> None:
        """Stores one chunk, unless the silo has the same bytes as `known` already."""
        self.chunks.append(chunk)
        if not data:
            return
        chunk.hash = digest(data)
        if known and known.hash == chunk.hash:
            chunk.pack, chunk.position, chunk.stored = known.pack, known.position, known.stored
            return
        body = self._compressed(data)
        chunk.position, chunk.stored = self._position, len(body)
        self._members.append(chunk)
        self._bodies.append(body)
        self._position += len(body)
        if self._position >= PACK_BYTES:
            self._end_pack()

    def add_range(self, file: Chunk, data: bytes, known: Mapping[Place, Chunk]) -> None:
        """Cuts `data`, which starts at `file.offset`, into chunks and stores them."""
        view = memoryview(data)
        for start in range(0, len(data) or 1, CHUNK_BYTES):
            chunk = replace(file, offset=file.offset + start)
            self.add(chunk, view[start : start + CHUNK_BYTES], known.get((file.path, chunk.offset)))

    def _compressed(self, data: bytes | memoryview) -> bytes | memoryview:
        if len(data) > 4 * SAMPLE_BYTES:
            middle = len(data) // 2
            if len(self._zstd.compress(data[middle : middle + SAMPLE_BYTES])) > 0.9 * SAMPLE_BYTES:
                return data
        compressed = self._zstd.compress(data)
        # The copy drops the compressor's worst-case allocation.
        return bytes(memoryview(compressed)) if len(compressed) < 0.9 * len(data) else data

    def _start_pack(self) -> None:
        self._members: list[Chunk] = []
        self._bodies: list[bytes | memoryview] = [PACK_HEADER]
        self._position = len(PACK_HEADER)

    def _end_pack(self) -> None:
        if self._members:
            while len(self._uploads) >= UPLOADS:
                self._uploads.popleft().result()
            self._uploads.append(self._pool.submit(self._store, self._members, self._bodies))
            self._start_pack()

    def _store(self, members: list[Chunk], bodies: list[bytes | memoryview]) -> None:
        pack = b"".join(bodies)
        bodies.clear()
        name = digest(pack)
        for chunk in members:
            chunk.pack = name
        self._put(name, pack)
