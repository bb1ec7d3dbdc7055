"""Lists a wide bucket in several ranges at once.

A listing can start after any key, but says nothing of where the keys are. So a lane guesses at
names beyond its last key, and asks for the one key after each guess. It is cut at those keys.
A lane ends on meeting the very key that the next one starts after, so none can fall between them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import TypeVar

import msgspec

from silo.model.errors import Invalid
from silo.sources.base import Listing
from silo.sources.tasks import abandon, together
from silo.store.parts import Entry

T = TypeVar("T")
LANES = 16
PAGES_PER_RUN = 4
PAGE_KEYS = 1000
MAX_GUESSES = 24


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    token: str | None
    archived: frozenset[str] = frozenset()


Ask = Callable[[str, str | None, int], Awaitable[Page]]
"""Takes the key to start after, a continuation token and a count."""


class Lane(msgspec.Struct, array_like=True, frozen=True):
    after: str = ""
    last: str | None = None
    """The key that it ends with, or None for the bucket's end."""
    token: str | None = None

    def cut(self, keys: Iterable[str]) -> list["Lane"]:
        ends = [*sorted(keys), self.last]
        return [Lane(self.after, ends[0], self.token)] + [
            Lane(after or "", last) for after, last in pairwise(ends)
        ]

    def reaches(self, key: str) -> bool:
        return self.last is None or key < self.last


@dataclass
class _Progress:
    run: list[Entry] = field(default_factory=list)
    archived: set[str] = field(default_factory=set)
    left: list[Lane] = field(default_factory=list)


async def next_listing(
    ask: Ask, cursor: str | None, landmarks: Sequence[str], parallel: bool
) -> Listing:
    if cursor:
        lanes = msgspec.json.decode(cursor, type=list[Lane])
    else:
        lanes = Lane().cut(
            await _keys_after(ask, _thinned(landmarks, LANES - 1 if parallel else 0))
        )
    steps = await together(
        _advance(ask, lane, may_cut=parallel and len(lanes) < LANES // 2) for lane in lanes[:LANES]
    )
    left = [lane for step in steps for lane in step.left] + lanes[LANES:]
    return Listing(
        [step.run for step in steps],
        msgspec.json.encode(left).decode() if left else None,
        frozenset().union(*(step.archived for step in steps)),
    )


async def _advance(ask: Ask, lane: Lane, may_cut: bool) -> _Progress:
    progress, scout = _Progress(), None
    try:
        for number in range(PAGES_PER_RUN):
            if may_cut and number == PAGES_PER_RUN // 2:
                # Scouting goes on beside the lane's own pages, so it costs no time.
                scout = asyncio.ensure_future(_scout(ask, lane, [e.key for e in progress.run]))
            page = await ask(lane.after, lane.token, PAGE_KEYS)
            progress.archived |= page.archived
            if _take(lane, page, progress.run):
                return progress
            lane = Lane(lane.after, lane.last, page.token)
        found = await scout if scout else set()
        progress.left = lane.cut(key for key in found if key > progress.run[-1].key)
        return progress
    finally:
        if scout:
            await abandon([scout])


def _take(lane: Lane, page: Page, run: list[Entry]) -> bool:
    """Adds the lane's share of the page to `run`. Returns whether the lane has ended."""
    # Some stores give the key that they were told to start after.
    entries = [entry for entry in page.entries if not lane.after or entry.key != lane.after]
    keys = [entry.key for entry in entries]
    if lane.last in keys:
        run += entries[: keys.index(lane.last) + 1]
        return True
    if lane.last is not None and (page.token is None or not all(map(lane.reaches, keys))):
        raise Invalid(
            f"The source changed during the import: {lane.last!r} left the listing. "
            "Import it again."
        )
    if page.token is not None and page.token == lane.token:
        raise Invalid("The store gives one page of its listing again and again. Tell its operator.")
    run += entries
    return page.token is None


async def _scout(ask: Ask, lane: Lane, seen: list[str]) -> set[str]:
    """Keys in the rest of the lane, mostly further apart than those `seen` reach."""
    if not seen or seen != sorted(seen):
        return set()
    latest = seen[-1]
    depths = range(min(_in_common(seen[0], latest) + 1, len(latest)))[-MAX_GUESSES:]
    # Few characters sort after this one, so each guess skips the keys that start as it does.
    ladder = [latest[: depth + 1] + "\ufffd" for depth in depths]
    found = await _keys_after(ask, filter(lane.reaches, ladder))
    if not (found := set(filter(lane.reaches, found))):
        return found
    # Most keys are likely where the furthest one parts from `latest`, so try each letter there.
    stem = latest[: _in_common(latest, max(found))]
    letters = sorted(set("".join(seen[::16])))
    fan = [stem + letter for letter in letters if latest < stem + letter]
    found |= await _keys_after(ask, _thinned(list(filter(lane.reaches, fan)), MAX_GUESSES))
    return set(_thinned(sorted(filter(lane.reaches, found)), LANES))


async def _keys_after(ask: Ask, guesses: Iterable[str]) -> set[str]:
    async def first_after(guess: str) -> list[str]:
        with suppress(Invalid):  # A store that cannot start after a key is listed in one lane.
            return [e.key for e in (await ask(guess, None, 1)).entries[:1] if e.key > guess]
        return []

    return {key for keys in await together(map(first_after, guesses)) for key in keys}


def _in_common(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _thinned(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]
