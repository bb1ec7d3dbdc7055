"""A cache's record: how its state moves, and whether it may stay."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from silo.aws.cloud import Cloud
from silo.aws.writes import Fields, Replace, Update, Write
from silo.model.base import DAY, MINUTE, Event, now
from silo.model.clusters import (
    FILLING,
    WANTED,
    Cache,
    CacheInfo,
    CacheState,
    Cluster,
)
from silo.model.datasets import Dataset, Version
from silo.model.errors import Conflict
from silo.model.messages import Dispatch
from silo.service.catalog import datasets
from silo.service.events import commit, event
from silo.service.fleet import clusters

STALL = 2 * MINUTE
GIVE_UP_ON_AGENT = DAY


class Joined(NamedTuple):
    cache: Cache
    dataset: Dataset
    version: Version


def want(cloud: Cloud, org: str, version: Version, cluster: str, by: str | None) -> Cache:
    cache = Cache(
        cluster=cluster,
        dataset=version.dataset,
        version=version.id,
        number=version.number,
        org=org,
        requested_at=now(),
        progressed_at=now(),
        due=now() + STALL,
    )
    present = cache_of(cloud, dispatch_of(cache))
    if present and present.state in WANTED:
        if org == version.org != present.org:  # Now it stays if the dataset is made private.
            cloud.table.write(Update(present, set={"org": org}))
            return replace(present, org=org)
        return present
    cache = replace(cache, pinned_by=present.pinned_by if present else ())
    write = Replace(cache, when={"state": frozenset({"failed", "evicted"})})
    commit(cloud, _announcement(cache, "queued", by), write)
    return cache


def set_pin(cloud: Cloud, cache: Cache, org: str, pinned: bool) -> Cache:
    pins = tuple(sorted({*cache.pinned_by} - {org} | ({org} if pinned else set())))
    unmoved = {"pinned_by": cache.pinned_by, "state": WANTED}
    if pins == cache.pinned_by or cloud.table.write(
        Update(cache, set={"pinned_by": pins}, when=unmoved)
    ):
        return replace(cache, pinned_by=pins)
    fresh = cache_of(cloud, dispatch_of(cache))
    if fresh is None or fresh.state not in WANTED:
        raise Conflict("The cache was evicted or failed at the same moment. Ask for it again.")
    return set_pin(cloud, fresh, org, pinned)


def withdraw(cloud: Cloud, cache: Cache, when: Fields, by: str | None = None) -> bool:
    changes = {"withdrawn": True, "pinned_by": (), "bytes_done": 0}
    return move(cloud, cache, "evicted", changes, when, by=by)


def fail(cloud: Cloud, message: Dispatch, reason: str) -> None:
    if cache := cache_of(cloud, message):
        move(cloud, cache, "failed", {"error": reason}, when={"state": FILLING})


def redrive(cloud: Cloud, cache: Cache) -> None:
    """The sweep's chore for a cache that has stalled."""
    unmoved = {"due": cache.due}
    if cache.state == "downloading":
        move(cloud, cache, "queued", {}, unmoved)
    elif now() - cache.progressed_at > GIVE_UP_ON_AGENT:
        error = "No agent took this for a day. Start `silo agent` on the cluster and ask again."
        move(cloud, cache, "failed", {"error": error}, unmoved)
        return
    else:
        cloud.table.write(Update(cache, set={"due": now() + STALL}, when=unmoved))
    if cache.bytes_lacking is None:
        cloud.queues.send(dispatch_of(cache))


def move(
    cloud: Cloud,
    cache: Cache,
    state: CacheState,
    changes: Fields,
    when: Fields,
    *also: Write,
    by: str | None = None,
) -> bool:
    """Writes a cache's state, and announces it if it is a new one."""
    due = now() + STALL if state in FILLING else None
    changes = {"error": None, **changes, "state": state, "progressed_at": now(), "due": due}
    update = Update(cache, set=changes, when=when)
    if state == cache.state:
        return cloud.table.write(update, *also)
    return commit(cloud, _announcement(cache, state, by), update, *also)


def cache_of(cloud: Cloud, message: Dispatch) -> Cache | None:
    return cloud.table.get(
        Cache, cluster=message.cluster, dataset=message.dataset, version=message.version
    )


def dispatch_of(cache: Cache) -> Dispatch:
    return Dispatch(cache.version, cache.dataset, cache.cluster)


def join(cloud: Cloud, caches: Iterable[Cache]) -> list[Joined]:
    """Leaves out those whose version no longer exists."""
    listed = list(caches)
    found = cloud.table.by_id(Dataset, (cache.dataset for cache in listed))
    versions = cloud.table.by_id(Version, (cache.version for cache in listed))
    return [
        Joined(cache, found[cache.dataset], versions[cache.version])
        for cache in listed
        if cache.dataset in found and cache.version in versions
    ]


def may_stay(cache: Cache, dataset: Dataset, version: Version, cluster: Cluster) -> bool:
    trusted = cluster.token is not None and cluster.serves(cache.org)
    return datasets.may_read(cache.org, dataset, version) and (
        trusted or dataset.access == "public"
    )


def describe(cache: Cache, dataset: Dataset, version: Version, cluster: Cluster) -> CacheInfo:
    state = cache.state if may_stay(cache, dataset, version, cluster) else "evicted"
    group = cluster.groups.get(dataset.org) if dataset.access == "private" else None
    folder = cluster.root and f"{cluster.root}/datasets/{dataset.id}/{version.number}/data"
    return CacheInfo(
        dataset=dataset.id,
        name=dataset.name,
        org=dataset.org_name,
        org_id=dataset.org,
        access=dataset.access,
        version=version.number,
        version_id=version.id,
        manifest=version.manifest,
        cluster=cluster.name,
        cluster_id=cluster.id,
        cluster_state=clusters.state_of(cluster),
        state=state,
        files=version.files,
        bytes=version.bytes,
        bytes_done=cache.bytes_done,
        bytes_lacking=cache.bytes_lacking,
        bytes_fetched=cache.bytes_fetched,
        error=cache.error,
        pinned=bool(cache.pinned_by),
        path=folder if state == "available" else None,
        restricted=dataset.access == "private" and (cluster.shared or group is not None),
        group=group,
    )


def _announcement(cache: Cache, state: CacheState, by: str | None) -> Event:
    ids = {"dataset": cache.dataset, "version_id": cache.version, "cluster_id": cache.cluster}
    return event(f"Cache {state.title()}", cache.org, by, **ids)
