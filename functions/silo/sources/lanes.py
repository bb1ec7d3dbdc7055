"""Lists a wide bucket in several ranges at once.

A listing can start after any name, but says nothing of where the keys are. So a lane guesses at
names beyond its last key, asks for the one key after each guess, and is cut at those keys.

Stores get `start-after` wrong: MinIO lists nothing after `a/0` if there is a folder `a b`. So it is
never trusted. A lane ends only on meeting the very key that the next one began with, and no key
can fall between them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeVar

import msgspec
from msgspec.structs import replace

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
"""Takes the name to start after, a continuation token and a count."""
Cuts = Mapping[str, str]
"""Keys, each with the guess that found it."""


class Lane(msgspec.Struct, frozen=True, omit_defaults=True):
    guess: str = ""
    first: str | None = None
    """The key that it begins with, until that has been listed."""
    stop: str | None = None
    """The key that the next lane begins with."""
    token: str | None = None

    def cut(self, cuts: Cuts) -> list["Lane"]:
        lanes = [self, *(Lane(cuts[key], key) for key in sorted(cuts))]
        stops = [*sorted(cuts), self.stop]
        return [replace(lane, stop=stop) for lane, stop in zip(lanes, stops, strict=True)]

    def reaches(self, key: str) -> bool:
        return self.stop is None or key < self.stop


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
        lanes = Lane().cut(await _probe(ask, _thinned(landmarks, LANES - 1 if parallel else 0)))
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
            page = await ask(lane.guess, lane.token, PAGE_KEYS)
            progress.archived |= page.archived
            if (rest := _take(lane, page, progress.run)) is None:
                return progress
            lane = rest
        cuts = await scout if scout else {}
        progress.left = lane.cut({key: cuts[key] for key in cuts if key > progress.run[-1].key})
        return progress
    finally:
        if scout:
            await abandon([scout])


def _take(lane: Lane, page: Page, run: list[Entry]) -> Lane | None:
    """Adds the lane's share of the page to `run`. Returns what is left of the lane."""
    if page.token is not None and page.token == lane.token:
        raise Invalid("The store gives one page of its listing again and again. Tell its operator.")
    if page.token and not page.entries:
        return replace(lane, token=page.token)
    keys = [entry.key for entry in page.entries]
    start = 0 if lane.first is None else _place(lane.first, keys)
    if lane.stop is not None and (page.token is None or not all(map(lane.reaches, keys))):
        run += page.entries[start : _place(lane.stop, keys)]
        return None
    run += page.entries[start:]
    return None if page.token is None else Lane(stop=lane.stop, token=page.token)


def _place(boundary: str, keys: list[str]) -> int:
    if boundary not in keys:
        raise Invalid(
            f"The source changed during the import: {boundary!r} left the listing. Import it again."
        )
    return keys.index(boundary)


async def _scout(ask: Ask, lane: Lane, seen: list[str]) -> Cuts:
    """Keys in the rest of the lane, mostly further apart than those `seen` reach."""
    if not seen or seen != sorted(seen):
        return {}

    async def probe(guesses: Iterable[str]) -> dict[str, str]:
        found = await _probe(ask, _thinned(list(filter(lane.reaches, guesses)), MAX_GUESSES))
        return {key: guess for key, guess in found.items() if lane.reaches(key)}

    latest = seen[-1]
    depths = range(min(_in_common(seen[0], latest) + 1, len(latest)))[-MAX_GUESSES:]
    # Few characters sort after this one, so each guess skips the keys that start as it does.
    cuts = await probe(latest[: depth + 1] + "\ufffd" for depth in depths)
    if not cuts:
        return {}
    # Most keys are likely where the furthest one parts from `latest`, so try each letter there.
    stem = latest[: _in_common(latest, max(cuts))]
    letters = sorted(set("".join(seen[::16])))
    cuts |= await probe(stem + letter for letter in letters if latest < stem + letter)
    return {key: cuts[key] for key in _thinned(sorted(cuts), LANES)}


async def _probe(ask: Ask, guesses: Iterable[str]) -> Cuts:
    cuts = {}

    async def try_guess(guess: str) -> None:
        with suppress(Invalid):  # A store that cannot start after a name is listed in one lane.
            entries = (await ask(guess, None, 1)).entries
            if entries and entries[0].key > guess:
                cuts[entries[0].key] = guess

    await together(map(try_guess, guesses))
    return cuts


def _in_common(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _thinned(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]
