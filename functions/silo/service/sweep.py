"""Runs each minute, so that nothing depends on a message or stays in progress for ever."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from silo.aws.cloud import Cloud
from silo.aws.writes import Update
from silo.model.base import DAY, HOUR, Event, Record, now
from silo.model.clusters import Cache
from silo.model.datasets import Part, PlanPage, Version
from silo.service import caches, events, versions

GIVE_UP_ON_IMPORT = 2 * HOUR
GIVE_UP_ON_AGENT = DAY
MAX_RESENT = 1000


def sweep(cloud: Cloud, everything: bool = False) -> None:
    """`everything` is for after a restart, when the queues may have lost what they held."""
    until = now() + DAY if everything else now()
    chores: dict[type[Record], Callable[[Cloud, Any], None]] = {
        Version: _redrive_version,
        Cache: _redrive_cache,
        Event: events.publish,
    }
    for kind, chore in chores.items():
        for record in cloud.table.due(kind, until):
            with events.left_to_sweep():
                chore(cloud, record)


def _redrive_version(cloud: Cloud, version: Version) -> None:
    idle, planner = now() - version.progressed_at, version.source.planner(version.id)
    # The wait doubles each time, so slow work is not buried under copies of itself. Counting
    # from `due` rather than now means that time with the service down is not held against it.
    if (version.due or 0) - version.progressed_at > (GIVE_UP_ON_IMPORT if planner else DAY):
        versions.fail(
            cloud,
            version.id,
            "The import stopped making progress. Run `silo dataset retry`; if it stops again, "
            "ask an operator to look at the dead-letter queues.",
        )
        return
    waited = min(idle, (version.due or 0) - version.progressed_at)
    backed_off = {"progressed_at": now() - waited, "due": now() + max(versions.STALL, waited)}
    if not cloud.table.write(Update(version, set=backed_off, when={"due": version.due})):
        return
    if planner and not version.planned:
        cloud.queues.send(planner)
    done = {part.number for part in cloud.table.query(Part, version=version.id)}
    pages = cloud.table.query(PlanPage, version=version.id)
    missing = (
        copy for page in pages for copy in versions.copies(version, page) if copy.part not in done
    )
    cloud.queues.send(*islice(missing, MAX_RESENT))
    versions.seal_if_ready(cloud, version.id)


def _redrive_cache(cloud: Cloud, cache: Cache) -> None:
    unmoved = {"due": cache.due}
    if cache.state == "downloading":
        caches.move(cloud, cache, "queued", {}, unmoved)
    elif now() - cache.progressed_at > GIVE_UP_ON_AGENT:
        error = "No agent took this for a day. Start `silo agent` on the cluster and ask again."
        caches.move(cloud, cache, "failed", {"error": error}, unmoved)
        return
    else:
        cloud.table.write(Update(cache, set={"due": now() + caches.STALL}, when=unmoved))
    if cache.bytes_lacking is None:
        cloud.queues.send(caches.dispatch_of(cache))
