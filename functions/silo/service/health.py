"""Finds what an operator should hear of: work that stands still, and silent agents."""

from collections.abc import Iterator

from silo.aws.cloud import Cloud
from silo.aws.metrics import count
from silo.model.base import DAY, MINUTE, Event, Name, Record, now
from silo.model.clusters import Cache, Cluster
from silo.model.datasets import Dataset, Version
from silo.service.events import logger

STALLED_AFTER = 30 * MINUTE
ALARM_AFTER_SILENCE = 15 * MINUTE
SWEEP_LATE = 10 * MINUTE
GONE_AFTER = DAY
"""A cluster that was switched off for good must not hide the next one for ever."""


def check(cloud: Cloud) -> None:
    stalled, silent = set(_stalled(cloud)), list(_silent(cloud))
    for version in stalled:
        logger.warning("Stalled", subject=version)
    for cluster in silent:
        logger.warning("Silent", subject=cluster.id, cluster=f"{cluster.org_name}/{cluster.name}")
    count(cloud.settings.bus, "StalledWork", len(stalled))
    count(cloud.settings.bus, "SilentClusters", len(silent))
    if overdue := _overdue(cloud):
        logger.warning("The sweep is behind", records=overdue)
        count(cloud.settings.bus, "SweepFaults")


def _overdue(cloud: Cloud) -> list[str]:
    """The kinds of record that a working sweep would have dealt with by now."""
    kinds: tuple[type[Record], ...] = (Version, Cache, Event, Dataset)
    return [kind.__name__ for kind in kinds if any(cloud.table.due(kind, now() - SWEEP_LATE))]


def _stalled(cloud: Cloud) -> Iterator[str]:
    """Only where the next move is the service's, and not an uploader's or an agent's."""
    since, whenever = now() - STALLED_AFTER, now() + 7 * DAY
    for version in cloud.table.due(Version, whenever):
        ours = version.source.planner(version.id) or version.planned
        if version.progressed_at < since and (ours or version.parts_done < version.parts):
            yield version.id
    for cache in cloud.table.due(Cache, whenever):
        if cache.progressed_at < since and cache.bytes_lacking is None:
            wanted = cloud.table.get(Version, id=cache.version)
            if wanted and wanted.manifest:
                yield cache.version


def _silent(cloud: Cloud) -> Iterator[Cluster]:
    table = cloud.table
    orgs = table.query(Name, scope=Name.EVERYWHERE, noun="org")
    ids = (name.id for org in orgs for name in table.query(Name, scope=org.id, noun="cluster"))
    for cluster in table.by_id(Cluster, ids).values():
        quiet = now() - (cluster.seen_at or 0)
        if cluster.token and cluster.has_agent and ALARM_AFTER_SILENCE < quiet < GONE_AFTER:
            yield cluster
