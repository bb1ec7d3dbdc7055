"""Joins the parts that workers wrote into one sorted run."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import count

from silo.model.errors import Invalid
from silo.store.chunks import Chunk, Place, place
from silo.store.manifest import Get, Shard, read_shards

MAX_WAITING_BYTES = 1 << 30
_CHUNK_OVERHEAD = 650
"""About what a chunk takes in memory while it waits, apart from its names."""


def merged(parts: Iterable[Shard], get: Get) -> Iterator[Chunk]:
    """Each part is sorted in itself.

    Only chunks that sort after the start of the next part wait in memory. That is none, unless
    renaming moved a key out of the listing's order, or the source lists in no order.
    """
    waiting = _Waiting()
    parts = sorted(parts, key=lambda part: (part.path, part.offset))
    for number, chunks in enumerate(read_shards(parts, get), 1):
        end = (parts[number].path, parts[number].offset) if number < len(parts) else None
        if not waiting.heap and (end is None or place(chunks[-1]) <= end):
            yield from chunks
        else:
            waiting.add(chunks)
            yield from waiting.take(end)


class _Waiting:
    def __init__(self) -> None:
        self.heap: list[tuple[str, int, int, Chunk]] = []
        self._bytes, self._arrivals = 0, count()

    def add(self, chunks: list[Chunk]) -> None:
        self._bytes += sum(map(_weight, chunks))
        if self._bytes > MAX_WAITING_BYTES:
            raise Invalid(
                "Too many files came out of order to be sorted: the limit is about a million. "
                "Make several datasets of them, each with a narrower prefix."
            )
        for chunk in chunks:
            heapq.heappush(self.heap, (*place(chunk), next(self._arrivals), chunk))

    def take(self, end: Place | None) -> Iterator[Chunk]:
        while self.heap and (end is None or self.heap[0][:2] <= end):
            chunk = heapq.heappop(self.heap)[3]
            self._bytes -= _weight(chunk)
            yield chunk


def _weight(chunk: Chunk) -> int:
    return _CHUNK_OVERHEAD + len(chunk.path) + len(chunk.target) + len(chunk.key)
