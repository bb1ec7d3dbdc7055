"""Runs each minute, so that nothing depends on a message or stays in progress for ever."""

from collections.abc import Callable
from functools import partial
from typing import Any

from silo.aws.cloud import Cloud
from silo.aws.metrics import count
from silo.aws.writes import Update
from silo.model.base import DAY, HOUR, MINUTE, Event, Record, now
from silo.model.clusters import Cache, FanOut
from silo.model.datasets import Dataset, Version
from silo.service import events
from silo.service.catalog.collect import collect
from silo.service.fleet import caches
from silo.service.ingest import versions

GIVE_UP_ON_IMPORT = 2 * HOUR
COLLECTING_SECONDS = 2 * MINUTE
MAX_RESENT = 1000


def sweep(cloud: Cloud, everything: bool = False) -> None:
    """`everything` is for after a restart, when the queues may have lost what they held."""
    until = now() + DAY if everything else now()
    chores: dict[type[Record], Callable[[Cloud, Any], None]] = {
        Version: _redrive_version,
        Cache: caches.redrive,
        Event: events.publish,
        Dataset: partial(collect, until=now() + COLLECTING_SECONDS),
    }
    for kind, chore in chores.items():
        for record in cloud.table.due(kind, until):
            try:
                chore(cloud, record)
            except Exception:  # It stays due, and must not hold up the rest.
                events.logger.exception("A chore failed", record=kind.__name__)
                count(cloud.settings.bus, "SweepFaults")


def _redrive_version(cloud: Cloud, version: Version) -> None:
    if version.state == "stored":
        cloud.queues.send(FanOut(version.id, version.dataset))
        return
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
    if cloud.table.write(Update(version, set=backed_off, when={"due": version.due})):
        versions.resend(cloud, version, MAX_RESENT)
