"""The one reader of packs. No byte leaves it unchecked."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import zstandard

from silo.model.errors import Damaged, Unavailable
from silo.store.chunks import CHUNK_BYTES, Chunk, digest
from silo.store.flow import ahead
from silo.store.retry import PAUSES


class Span(NamedTuple):
    """Chunks of one pack that one ranged read fetches, in the pack's order."""

    chunks: Sequence[Chunk]

    @property
    def pack(self) -> str:
        return self.chunks[0].pack

    @property
    def start(self) -> int:
        return self.chunks[0].position

    @property
    def end(self) -> int:
        return self.chunks[-1].position + self.chunks[-1].stored


class Stream(Protocol):
    def read(self, count: int, /) -> bytes: ...


class Packs(Protocol):
    """Where a version's packs are. Passing faults are raised as `Unavailable`."""

    @property
    def gap(self) -> int:
        """How many unwanted bytes are better read than skipped with another request."""

    def expect(self, spans: Sequence[Span]) -> None:
        """Says what will be opened soon, so that access can be arranged all at once."""

    def open(self, span: Span) -> AbstractContextManager[Stream]: ...


def plan_spans(chunks: Iterable[Chunk], gap: int) -> list[Span]:
    by_pack = defaultdict(list)
    for chunk in chunks:
        if chunk.size:
            by_pack[chunk.pack].append(chunk)
    runs: list[list[Chunk]] = []
    for members in by_pack.values():
        end = None
        for chunk in sorted(members, key=lambda member: member.position):
            if end is None or not 0 <= chunk.position - end <= gap:
                runs.append([])
            runs[-1].append(chunk)
            end = chunk.position + chunk.stored
    return [Span(run) for run in runs]


def read_span(packs: Packs, span: Span) -> Iterator[tuple[Chunk, bytes | memoryview]]:
    """Yields each chunk with its bytes. A broken read resumes at the first chunk not yet given."""
    done = failures = 0
    while done < len(span.chunks):
        rest = Span(span.chunks[done:])
        try:
            with packs.open(rest) as stream:
                for item in unpack(stream, rest):
                    yield item
                    done, failures = done + 1, 0
        except (Unavailable, Damaged) as error:
            if failures == len(PAUSES):
                raise type(error)(f"Cannot read {span.chunks[done].path!r}: {error}") from error
            time.sleep(PAUSES[failures] if isinstance(error, Unavailable) else 0)
            failures += 1


def read_in_order(packs: Packs, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, bytes]]:
    """Every chunk with its bytes, in the order given, in bounded memory."""

    def fetch(window: list[Chunk]) -> list[tuple[Chunk, bytes]]:
        spans = plan_spans(window, packs.gap)
        packs.expect(spans)
        found = {id(c): bytes(data) for span in spans for c, data in read_span(packs, span)}
        return [(chunk, found.get(id(chunk), b"")) for chunk in window]

    with ThreadPoolExecutor(4) as pool:
        for window in ahead(pool, fetch, _windows(chunks), 4):
            yield from window


def damaged_in(packs: Packs, span: Span) -> Sequence[Chunk]:
    """The chunks that cannot be read. A passing fault is raised, never taken for damage."""
    done = 0
    try:
        for _ in read_span(packs, span):
            done += 1
    except Damaged:
        rest = Span(span.chunks[done:])
    else:
        return []
    try:
        with packs.open(rest) as stream:
            body = memoryview(stream.read(rest.end - rest.start))
    except Damaged:
        return rest.chunks
    return [c for c in rest.chunks if not _intact(c, body[c.position - rest.start :][: c.stored])]


def unpack(stream: Stream, span: Span) -> Iterator[tuple[Chunk, bytes | memoryview]]:
    """Reads about 1 MiB at a time, which stays in the processor's cache while it is hashed."""
    zstd = zstandard.ZstdDecompressor()
    position, first, chunks = span.start, 0, span.chunks
    while first < len(chunks):
        last = first + 1
        while last < len(chunks) and chunks[last].position - position < CHUNK_BYTES // 2:
            last += 1
        group = chunks[first:last]
        if any(not 0 < chunk.stored <= chunk.length for chunk in group):
            raise Damaged("the manifest gives it an impossible length.")
        wanted = Span(group).end - position
        block = memoryview(stream.read(wanted))
        if len(block) < wanted:
            raise Unavailable(f"pack {span.pack} ended early.")
        for chunk in group:
            start = chunk.position - position
            yield chunk, _restored(chunk, block[start : start + chunk.stored], zstd)
        position, first = position + wanted, last


def _restored(
    chunk: Chunk, body: memoryview, zstd: zstandard.ZstdDecompressor
) -> bytes | memoryview:
    data: bytes | memoryview = body
    try:
        # The frame's own claim is checked first, since it decides how much is allocated.
        if chunk.stored < chunk.length and zstandard.frame_content_size(body) == chunk.length:
            data = zstd.decompress(body)
    except zstandard.ZstdError:
        data = b""
    if len(data) != chunk.length or digest(data) != chunk.hash:
        raise Damaged(f"its bytes in pack {chunk.pack} do not match their hash.")
    return data


def _intact(chunk: Chunk, body: memoryview) -> bool:
    try:
        _restored(chunk, body, zstandard.ZstdDecompressor())
    except Damaged:
        return False
    return True


def _windows(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    window: list[Chunk] = []
    room = 0
    for chunk in chunks:
        window.append(chunk)
        room += chunk.length
        if room >= 16 * CHUNK_BYTES or len(window) >= 4096:
            yield window
            window, room = [], 0
    if window:
        yield window
