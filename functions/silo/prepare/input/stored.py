"""A stored version as input: its files can be read at any offset, straight from the packs."""

import io
import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from silo.model.errors import Invalid
from silo.prepare.input.source import File
from silo.prepare.input.streams import VirtualFile
from silo.prepare.input.units import format_of
from silo.store.chunks import CHUNK_BYTES, Chunk, place
from silo.store.manifest import Manifest, read_shard
from silo.store.reader import Packs, read_in_order

AHEAD_BYTES = 8 << 20


class StoredSource:
    def __init__(self, manifest: Manifest, packs: Packs, image_dir: str | None = None) -> None:
        self._manifest, self._packs = manifest, packs
        self._image_dir = posixpath.normpath(image_dir or ".")
        if self._image_dir.split("/")[0] in ("", ".."):
            raise Invalid(f"image_dir must be a folder within the dataset, unlike {image_dir!r}.")
        self._shard = lru_cache(4)(lambda name: read_shard(name, manifest.get))
        self._path_hashes = cache(self._hashes_in)
        self._fetched: dict[tuple[str, int], bytes] = {}
        self._ahead = CHUNK_BYTES

    def files(self) -> Iterator[File]:
        for chunk in self._manifest.chunks():
            if chunk.kind != "dir" and not chunk.offset:
                yield File(chunk.path, chunk.size, self._manifest.index.content)

    def open(self, path: str) -> BinaryIO:
        first = self._following(path, 0)[0]
        if first.kind == "link":
            raise Invalid(f"{path} is a link to {first.target!r}. Exclude it, and read the file.")
        self._ahead = (
            max(self._ahead // 2, CHUNK_BYTES) if first.size > CHUNK_BYTES else AHEAD_BYTES
        )
        return io.BufferedReader(VirtualFile(first.size, partial(self._read, path)))

    def has_image(self, path: str) -> bool:
        path = posixpath.normpath(posixpath.join(self._image_dir, path))
        hashes = self._path_hashes(self._shard_with(path, 0))
        return hash(path) in hashes[hashes.searchsorted(hash(path)) :][:1]

    def describe(self, path: str) -> str:
        return path

    def _read(self, path: str, offset: int, length: int) -> memoryview:
        within = offset % CHUNK_BYTES
        return memoryview(self._chunk(path, offset - within))[within : within + length]

    def _chunk(self, path: str, offset: int) -> bytes:
        """Reads further ahead for as long as reading goes on in order."""
        if (path, offset) not in self._fetched:
            wanted, room = [], self._ahead
            for chunk in self._following(path, offset):
                if room <= 0 or not format_of(chunk.path):
                    break
                wanted.append(chunk)
                room -= chunk.length
            if (path, offset - CHUNK_BYTES) in self._fetched:
                self._ahead = min(2 * self._ahead, AHEAD_BYTES)
            # Parquet is read from several columns at once, so the last reads are kept too.
            while len(self._fetched) > len(wanted) + 32:
                del self._fetched[next(iter(self._fetched))]
            self._fetched |= {place(c): data for c, data in read_in_order(self._packs, wanted)}
        return self._fetched[path, offset]

    def _following(self, path: str, offset: int) -> list[Chunk]:
        """A chunk and those after it in its shard."""
        chunks = self._shard(self._shard_with(path, offset))
        return chunks[bisect_left(chunks, (path, offset), key=place) :]

    def _shard_with(self, path: str, offset: int) -> str:
        shards = self._manifest.index.shards
        after = bisect_right(shards, (path, offset), key=lambda shard: (shard.path, shard.offset))
        return shards[max(after - 1, 0)].hash

    def _hashes_in(self, shard: str) -> NDArray[np.int64]:
        """Eight bytes a file, so that millions of images can be looked up in any order."""
        return np.sort([hash(chunk.path) for chunk in read_shard(shard, self._manifest.get)])
