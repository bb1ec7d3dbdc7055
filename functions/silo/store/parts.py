"""Cuts a listing into parts: as much as one worker packs at a time."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from silo.store.chunks import CHUNK_BYTES, Place

PART_BYTES = 128 << 20
PART_FILES = 4000
READ_BYTES = 8 * CHUNK_BYTES


class Entry(Struct, array_like=True, frozen=True, gc=False):
    """A file as its source lists it."""

    key: str
    """Relative to the source's root. A trailing slash marks a folder."""
    size: int
    stamp: str
    """Changes whenever the content does."""


class Piece(Struct, array_like=True, frozen=True, gc=False):
    """A range of a file."""

    entry: Entry
    offset: int
    length: int

    def places(self, path: str) -> list[Place]:
        return [(path, self.offset + start) for start in range(0, self.length, CHUNK_BYTES)]


def cut_into_parts(entries: Iterable[Entry]) -> Iterator[list[Piece]]:
    part: list[Piece] = []
    room = PART_BYTES
    for entry in entries:
        size = 0 if entry.key.endswith("/") else entry.size
        for piece in _cut(Piece(entry, 0, size), PART_BYTES):
            if piece.length > room or len(part) == PART_FILES:
                yield part
                part, room = [], PART_BYTES
            part.append(piece)
            room -= piece.length
    if part:
        yield part


def reads(part: Iterable[Piece], range_bytes: int = READ_BYTES) -> list[Piece]:
    """The part in reads small enough to hold many in memory. A file that fits one stays whole."""
    step = min(range_bytes, READ_BYTES)
    return [
        read
        for piece in part
        for read in (_cut(piece, step) if piece.entry.size > READ_BYTES else [piece])
    ]


def _cut(piece: Piece, most: int) -> Iterator[Piece]:
    for start in range(0, piece.length or 1, most):
        yield Piece(piece.entry, piece.offset + start, min(most, piece.length - start))
