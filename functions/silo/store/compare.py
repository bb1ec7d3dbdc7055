"""What differs between two versions. Identities are compared, never places in packs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from silo.model.datasets import Change
from silo.store.chunks import Chunk, place

T = TypeVar("T")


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


def compared(
    old: Iterable[Chunk], new: Iterable[Chunk]
) -> Iterator[tuple[Chunk | None, Chunk | None, Change | None]]:
    """Pairs chunks by place. A file's change comes once, with the first pair that shows it.

    Folders are not changes in themselves.
    """
    told = None
    for before, after in paired(old, new, place):
        change: Change | None = None
        if before != after and (chunk := after or before) and chunk.path != told:
            change = _change(before, after, chunk)
            told = chunk.path if change else told
        yield before, after, change


def to_fetch(before: Chunk | None, after: Chunk | None) -> int:
    """The bytes that a cluster with `before` must fetch to have `after`."""
    return after.stored if after and not (before and before.hash == after.hash) else 0


def _change(before: Chunk | None, after: Chunk | None, either: Chunk) -> Change | None:
    if either.kind == "dir" or (before and after and before.identity == after.identity):
        return None
    if either.offset or (before and after):
        return "changed"
    return "added" if after else "removed"
