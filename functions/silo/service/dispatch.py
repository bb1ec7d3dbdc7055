"""Checks a cache request and sizes its transfer, before the agent is told of it."""

from silo.aws.cloud import Cloud
from silo.aws.writes import Update
from silo.model.clusters import Cache
from silo.model.datasets import Version
from silo.model.messages import Dispatch
from silo.service import caches, datasets
from silo.store.compare import bytes_lacking


def dispatch(cloud: Cloud, message: Dispatch) -> None:
    cache = caches.cache_of(cloud, message)
    if cache is None or cache.state != "queued" or cache.bytes_lacking is not None:
        return
    _, version = datasets.find_version(cloud, cache.org, cache.version)
    lacking = version.bytes_stored
    if held := _nearest_held(cloud, cache, version):
        old, new = datasets.manifest_of(cloud, held), datasets.manifest_of(cloud, version)
        lacking = bytes_lacking(old.chunks(), new.chunks())
    cloud.table.write(Update(cache, set={"bytes_lacking": lacking}))


def _nearest_held(cloud: Cloud, cache: Cache, version: Version) -> Version | None:
    """The version that the agent will take unchanged files from."""
    siblings = cloud.table.query(Cache, cluster=cache.cluster, dataset=cache.dataset)
    held = cloud.table.by_id(Version, (c.version for c in siblings if c.state == "available"))
    return min(
        held.values(), key=lambda v: (abs(v.number - version.number), v.number), default=None
    )
