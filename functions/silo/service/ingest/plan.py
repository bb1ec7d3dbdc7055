"""Lists a source and cuts it into parts, which are copied while the listing goes on."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from silo.aws.cloud import Cloud
from silo.aws.writes import Update
from silo.model.datasets import Version
from silo.model.errors import Invalid
from silo.model.messages import Plan
from silo.model.sources import HubSource
from silo.model.text import examples, plural, size
from silo.service.ingest import origins, split_files, versions, waits
from silo.sources.base import Listing, Source
from silo.sources.refusals import RESTORE, Archived
from silo.store.parts import Entry, Piece, cut_into_parts
from silo.store.paths import path_for

TURN_SECONDS = 30
"""A planner then queues itself again, which lets other imports in and keeps far from a timeout."""
MAX_PAGES = 50_000
EXAMPLES = 5


def plan(cloud: Cloud, message: Plan) -> None:
    version = versions.in_progress(cloud, message.version)
    if version is None or version.planned:
        return
    turn_ends = time.monotonic() + TURN_SECONDS
    with waits.shared(cloud, version):
        version = _pinned(cloud, version)
        if version is None or version.planned:  # Another planner may have finished meanwhile.
            return
        version = _plan_until(cloud, version, turn_ends)
    if version and not version.planned:
        cloud.queues.send(message)


def _pinned(cloud: Cloud, version: Version) -> Version | None:
    """The request pins a commit, unless the Hub told it to wait."""
    if not isinstance(version.source, HubSource) or version.source.commit:
        return version
    spec = origins.open_hub(cloud, version, version.source).pin()
    changes = {"source": spec, "notes": [spec.note]}
    cloud.table.write(Update(version, set=changes, when={"source": version.source}))
    return versions.in_progress(cloud, version.id)


def _plan_until(cloud: Cloud, version: Version, turn_ends: float) -> Version | None:
    """Each page is listed while the one before is recorded."""
    source = origins.open_source(cloud, version)
    listing = source.list(version.cursor, () if version.pages else _landmarks(cloud, version))
    with ThreadPoolExecutor(1) as pool:
        while True:
            _check_archived(cloud, version, source, listing)
            goes_on = listing.cursor and time.monotonic() < turn_ends
            following = pool.submit(source.list, listing.cursor) if goes_on else None
            after = _plan_page(cloud, version, listing)
            if after is None or following is None:
                return after
            version, listing = after, following.result()


def _plan_page(cloud: Cloud, version: Version, listing: Listing) -> Version | None:
    if version.pages >= MAX_PAGES:
        raise Invalid("The source's listing does not end. Give a narrower prefix.")
    selected = _selected(version, listing)
    markers = [e for run in selected for e in run if e.size and not _is_file(e)]
    runs = [[e for e in run if _is_file(e) or not _is_root(e)] for run in selected]
    files = [entry for run in runs for entry in run if _is_file(entry)]
    bytes = sum(entry.size for entry in files)
    versions.check_size(version, version.files + len(files), version.bytes + bytes)
    _check_names([entry for run in runs for entry in run])
    cut = split_files.cut_for_hub if isinstance(version.source, HubSource) else cut_into_parts
    prefix = origins.listed(version).prefix
    return versions.add_page(
        cloud,
        version,
        [part for run in runs for part in cut(run)],
        files=len(files),
        bytes=bytes,
        cursor=listing.cursor,
        notes=[
            f"The folder marker {entry.key or prefix!r} has a body, which was left out."
            for entry in markers
        ],
    )


def _landmarks(cloud: Cloud, version: Version) -> list[str]:
    base, same_source = origins.base_of(cloud, version)
    return [shard.path for shard in base.index.shards[1:]] if base and same_source else []


def _selected(version: Version, listing: Listing) -> Sequence[Sequence[Entry]]:
    spec = origins.listed(version)
    if not (spec.include or spec.exclude):
        return listing.runs
    selected = spec.selector()
    return [[entry for entry in run if selected(entry.key)] for run in listing.runs]


def _is_file(entry: Entry) -> bool:
    return entry.key[-1:] not in ("", "/")


def _is_root(marker: Entry) -> bool:
    return set(marker.key.split("/")) <= {"", "."}


def _check_names(entries: list[Entry]) -> None:
    """An impossible name fails the import before its bytes are read."""
    refused = {}
    for entry in entries:
        try:
            path_for(entry.key)
        except Invalid as error:
            refused[entry.key] = error
    if refused:
        first, *others = refused
        rest = f" Nor can {examples(others)} be files." if others else ""
        raise Invalid(f"{refused[first]}{rest}")


def _check_archived(cloud: Cloud, version: Version, source: Source, listing: Listing) -> None:
    """Counts them through the rest of the listing, so that one restore can cover them all."""
    found = _archived(cloud, version, listing)
    if not found:
        return
    with suppress(Archived):  # Some stores name a class so, and still serve its objects.
        list(source.read([Piece(found[0], 0, 1)]))
        return
    count, bytes = len(found), sum(entry.size for entry in found)
    deadline = time.monotonic() + TURN_SECONDS
    while listing.cursor and time.monotonic() < deadline:
        listing = source.list(listing.cursor)
        more = _archived(cloud, version, listing)
        found = found[:EXAMPLES] + more
        count, bytes = count + len(more), bytes + sum(entry.size for entry in more)
    raise Invalid(
        f"The source has {'at least ' if listing.cursor else ''}{plural(count, 'archived object')} "
        f"({size(bytes)}): {examples([entry.key for entry in found], count, EXAMPLES)}. {RESTORE}"
    )


def _archived(cloud: Cloud, version: Version, listing: Listing) -> list[Entry]:
    """Those that would have to be read."""
    if not listing.archived:
        return []
    selected = (entry for run in _selected(version, listing) for entry in run)
    found = [e for e in selected if e.key in listing.archived and e.size and _is_file(e)]
    held = origins.held_already(cloud, version, found)
    return [entry for entry in found if entry.key not in held]
