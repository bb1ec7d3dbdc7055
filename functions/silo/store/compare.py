"""What differs between two versions. Identities are compared, never places in packs."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct

from silo.model.datasets import Change
from silo.store.chunks import Chunk, Kind, digest, place

T = TypeVar("T")


class File(Struct, gc=False):
    path: str
    kind: Kind
    size: int
    identity: str


def files(chunks: Iterable[Chunk]) -> Iterator[File]:
    file = None
    for chunk in chunks:
        if file and file.path == chunk.path:
            file.identity = digest((file.identity + chunk.hash).encode())
            continue
        if file:
            yield file
        file = File(chunk.path, chunk.kind, chunk.size, chunk.hash or chunk.target)
    if file:
        yield file


def paired(
    old: Iterable[T], new: Iterable[T], key: Callable[[T], Any]
) -> Iterator[tuple[T | None, T | None]]:
    """Walks two sorted runs together, with None where one lacks a key."""
    rest = iter(old)
    before = next(rest, None)
    for after in new:
        wanted = key(after)
        while before is not None and key(before) < wanted:
            yield before, None
            before = next(rest, None)
        if before is not None and key(before) == wanted:
            yield before, after
            before = next(rest, None)
        else:
            yield None, after
    while before is not None:
        yield before, None
        before = next(rest, None)


def paired_files(
    old: Iterable[Chunk], new: Iterable[Chunk]
) -> Iterator[tuple[File | None, File | None]]:
    return paired(files(old), files(new), attrgetter("path"))


def change_of(before: File | None, after: File | None) -> Change | None:
    """Folders are not changes in themselves."""
    if before == after or any(file and file.kind == "dir" for file in (before, after)):
        return None
    return "added" if before is None else "removed" if after is None else "changed"


def bytes_lacking(old: Iterable[Chunk], new: Iterable[Chunk]) -> int:
    """How much a cluster that holds `old` must fetch to hold `new`."""
    return sum(
        after.stored
        for before, after in paired(old, new, place)
        if after and not (before and before.hash == after.hash)
    )
