"""A manifest is an index and its shards: sorted runs of chunks. Each is named by its hash."""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec
import zstandard
from blake3 import blake3
from msgspec import Struct

from silo.model.errors import Damaged, SiloError
from silo.store.chunks import Chunk, Place, digest, place
from silo.store.flow import ahead, batched
from silo.store.rules import checked

FORMAT = 1
SHARD_CHUNKS = 8192
MAX_SHARD_BYTES = 64 << 20
MAX_SHARD_LINES = 8 * SHARD_CHUNKS
"""A part's list is kept as a shard too, and a preparation's can be longer than a manifest's."""

READS = 8
BLOCK_BYTES = 256 << 10
"""Longer than any line."""

T = TypeVar("T")
Get = Callable[[str], bytes]
Put = Callable[[str, bytes], None]

_lines = msgspec.json.Decoder(Chunk)


class Shard(Struct, frozen=True):
    hash: str
    path: str
    offset: int
    """With `path`, the place of its first chunk."""


class Index(Struct, kw_only=True):
    format: int = FORMAT
    content: str
    """Equal for two versions exactly when their trees are."""
    files: int
    bytes: int
    stored: int
    """Bytes in packs, which is what a first fill transfers."""
    folders: int
    shards: list[Shard]


class _Versioned(Struct):
    format: int


def write_shard(chunks: list[Chunk], put: Put) -> Shard:
    data = zstandard.compress(msgspec.json.Encoder().encode_lines(chunks), 1)
    shard = Shard(digest(data), *place(chunks[0]))
    put(shard.hash, data)
    return shard


def read_shard(name: str, get: Get) -> list[Chunk]:
    return _decode_shard(name, verified(name, get))


def read_shards(shards: Iterable[Shard], get: Get) -> Iterator[list[Chunk]]:
    """Fetches ahead on threads, but decodes in turn: decoded shards are ten times as large."""
    with ThreadPoolExecutor(READS) as pool:
        for name, data in ahead(pool, lambda s: (s.hash, verified(s.hash, get)), shards, READS):
            yield _decode_shard(name, data)


def _decode_shard(name: str, data: bytes) -> list[Chunk]:
    chunks, size = [], 0
    try:
        with io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(data)) as text:
            while lines := text.read(BLOCK_BYTES) + text.readline(BLOCK_BYTES):
                chunks += _lines.decode_lines(lines)
                size += len(lines)
                # A short line takes ten times its size in memory, so lines are counted too.
                if size > MAX_SHARD_BYTES or len(chunks) > MAX_SHARD_LINES:
                    raise Damaged(f"Manifest shard {name} is larger than the format allows.")
        return chunks
    except (zstandard.ZstdError, ValueError, RecursionError) as error:
        raise Damaged(f"Manifest shard {name} cannot be read: {error}.") from error


def write_manifest(chunks: Iterable[Chunk], put: Put) -> tuple[str, Index]:
    """Checks and stores chunks that are in order. Returns the manifest's name and its index."""
    index = Index(content="", files=0, bytes=0, stored=0, folders=0, shards=[])
    content = blake3()

    def counted() -> Iterator[list[Chunk]]:
        for batch in batched(checked(chunks), SHARD_CHUNKS):
            sizes = [c.size for c in batch if not c.offset and c.kind != "dir"]
            index.files += len(sizes)
            index.bytes += sum(sizes)
            index.stored += sum(c.stored for c in batch)
            index.folders += len({c.path.rpartition("/")[0] for c in batch})
            content.update("".join([c.identity for c in batch]).encode())
            yield batch

    with ThreadPoolExecutor(4) as pool:
        index.shards = list(ahead(pool, lambda batch: write_shard(batch, put), counted(), 4))
    index.content = content.hexdigest()
    data = msgspec.json.encode(index)
    put(digest(data), data)
    return digest(data), index


class Manifest:
    """Reads shards as they are needed, so memory does not grow with the version."""

    def __init__(self, name: str, get: Get) -> None:
        self.name, self.get = name, get
        data = verified(name, get)
        if (found := _decode(data, _Versioned).format) != FORMAT:
            raise SiloError(f"This manifest has format {found}. Upgrade Silo to read it.")
        self.index = _decode(data, Index)
        if not self.index.shards:
            raise Damaged("The manifest's index lists no shards.")
        self._starts = [(shard.path, shard.offset) for shard in self.index.shards]

    def chunks(self) -> Iterator[Chunk]:
        """The whole tree, checked: safe to write to a disk."""
        return checked(self.unchecked())

    def unchecked(self) -> Iterator[Chunk]:
        """The whole tree in half the time, to be counted or compared but never written."""
        for chunks in read_shards(self.index.shards, self.get):
            yield from chunks

    def starting_at(self, path: str) -> Iterator[Chunk]:
        """The chunks from `path` on, without reading the shards before it."""
        for shard in self.index.shards[self._shard_of((path, 0)) :]:
            yield from (chunk for chunk in read_shard(shard.hash, self.get) if chunk.path >= path)

    def at(self, places: Iterable[Place]) -> dict[Place, Chunk]:
        """Those of `places` that the version has."""
        wanted = set(places)
        return {place(c): c for c in self.around(wanted) if place(c) in wanted}

    def around(self, places: Iterable[Place]) -> Iterator[Chunk]:
        """The chunks of the shards that could hold `places`."""
        for number in sorted(set(map(self._shard_of, places))):
            yield from read_shard(self.index.shards[number].hash, self.get)

    def _shard_of(self, wanted: Place) -> int:
        return max(0, bisect_right(self._starts, wanted) - 1)


def verified(name: str, get: Get) -> bytes:
    data = get(name)
    if digest(data) != name:
        raise Damaged(f"The stored object {name} does not match its hash.")
    return data


def _decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"The manifest's index cannot be read: {error}.") from error
