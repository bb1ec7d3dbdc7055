"""Joins the parts that workers wrote into one sorted run."""

import heapq
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from silo.store.chunks import Chunk, place
from silo.store.flow import ahead
from silo.store.manifest import Get, Shard, read_shard


def merged(parts: Iterable[Shard], get: Get) -> Iterator[Chunk]:
    """Each part is sorted in itself.

    Only chunks that sort after the start of the next part wait in memory. That is none, unless
    renaming moved a key out of the listing's order.
    """
    waiting: list[Chunk] = []
    parts = sorted(parts, key=lambda part: (part.path, part.offset))
    with ThreadPoolExecutor(8) as pool:
        for chunks in ahead(pool, lambda part: read_shard(part.hash, get), parts, 8):
            start = place(chunks[0])
            ready = [chunk for chunk in waiting if place(chunk) <= start]
            yield from ready
            later = waiting[len(ready) :]
            waiting = list(heapq.merge(later, chunks, key=place)) if later else chunks
    yield from waiting
