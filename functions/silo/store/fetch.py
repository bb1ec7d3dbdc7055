"""Streams chunks from their packs into files, on a few threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from silo.store.chunks import CHUNK_BYTES, Chunk, digest
from silo.store.disk import write_behind
from silo.store.flow import ahead
from silo.store.reader import Packs, Span, plan_spans, read_span

THREADS = 6
LEAST_BATCH_CHUNKS = 256
Store = Callable[[Chunk, bytes | memoryview], None]


def fetch(
    packs: Packs, batches: Iterable[list[Chunk]], store: Store, advance: Callable[[int], None]
) -> int:
    """Returns the bytes fetched. The callbacks run on any thread, and may raise to stop all."""
    stopped = threading.Event()

    def spans() -> Iterator[Span]:
        for batch in _joined(batches):
            planned = plan_spans(batch, packs.gap)
            packs.expect(planned)
            yield from planned

    def stream(span: Span) -> int:
        unreported = 0
        try:
            for chunk, data in () if stopped.is_set() else read_span(packs, span):
                store(chunk, data)
                unreported += len(data)
                if unreported >= CHUNK_BYTES or chunk is span.chunks[-1]:
                    if stopped.is_set():
                        break
                    advance(unreported)
                    unreported = 0
        except BaseException:
            stopped.set()
            raise
        return span.end - span.start

    with ThreadPoolExecutor(THREADS) as pool:
        try:
            return sum(ahead(pool, stream, spans(), 8 * THREADS))
        finally:
            stopped.set()


def _joined(batches: Iterable[list[Chunk]]) -> Iterator[list[Chunk]]:
    """Each batch costs a request for links, which a few changed files are not worth."""
    held: list[Chunk] = []
    for batch in batches:
        held += batch
        if len(held) >= LEAST_BATCH_CHUNKS:
            yield held
            held = []
    yield held


def write_chunk(path: str, chunk: Chunk, data: bytes | memoryview, flags: int, mode: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags, mode)
    try:
        written = os.pwrite(descriptor, data, chunk.offset)
        while written < len(data):
            written += os.pwrite(descriptor, data[written:], chunk.offset + written)
        if chunk.size > CHUNK_BYTES:
            write_behind(descriptor, chunk.offset + written)
    finally:
        os.close(descriptor)


def read_if_intact(path: str | Path, chunk: Chunk) -> bytes | None:
    """The chunk's bytes, if the file at `path` holds them."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        data = os.pread(file.fileno(), chunk.length, chunk.offset)
        if digest(data) == chunk.hash:
            return data
    return None
