"""Asking for versions on clusters, and following what becomes of them."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from silo.aws.cloud import Cloud
from silo.aws.writes import Fields, Replace, Update
from silo.model.base import DAY, MINUTE, Event, Page, now
from silo.model.clusters import FILLING, WANTED, Cache, CacheInfo, CacheState, Cluster
from silo.model.datasets import Dataset, Version
from silo.model.errors import Conflict, NotFound
from silo.model.messages import Dispatch
from silo.service import clusters, datasets
from silo.service.access import Actor
from silo.service.events import commit, event, left_to_sweep
from silo.service.paging import Paging

STALL = 2 * MINUTE
GIVE_UP_ON_AGENT = DAY


class NewCaches(BaseModel, extra="forbid"):
    dataset: str
    clusters: list[str] = Field(min_length=1, max_length=50)


def add(actor: Actor, request: NewCaches) -> list[CacheInfo]:
    """Asking again for what is wanted already changes nothing."""
    dataset, version = datasets.resolve(actor, request.dataset)
    if version.state != "stored":
        raise Conflict(f"{dataset.name}@{version.number} is {version.state}, not stored.")
    chosen = {c.id: c for c in (clusters.find(actor, name) for name in request.clusters)}
    caches = [_want(actor, dataset, version, cluster) for cluster in chosen.values()]
    with left_to_sweep():
        actor.cloud.queues.send(*(dispatch_of(c) for c in caches if c.bytes_lacking is None))
    return [describe(cache, dataset, version, chosen[cache.cluster]) for cache in caches]


def show(actor: Actor, cluster_name: str, version_id: str) -> CacheInfo:
    cluster = clusters.find(actor, cluster_name)
    dataset, version = datasets.find_version(actor.cloud, actor.org.id, version_id)
    cache = actor.cloud.table.get(Cache, cluster=cluster.id, dataset=dataset.id, version=version.id)
    if cache is None:
        raise NotFound(f"{dataset.name!r} is not on {cluster.name!r}. Run `silo cache add`.")
    return describe(cache, dataset, version, cluster)


def list_caches(actor: Actor, cluster_name: str, paging: Paging) -> Page[CacheInfo]:
    cluster = clusters.find(actor, cluster_name)
    page = actor.cloud.table.page(Cache, cluster=cluster.id, **paging)
    return Page(describe_all(actor.cloud, cluster, page.items), page.next)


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


def move(cloud: Cloud, cache: Cache, state: CacheState, changes: Fields, when: Fields) -> bool:
    """Writes a cache's state, and announces it if it is a new one."""
    due = now() + STALL if state in FILLING else None
    changes = {"error": None, **changes, "state": state, "progressed_at": now(), "due": due}
    update = Update(cache, set=changes, when=when)
    if state == cache.state:
        return cloud.table.write(update)
    return commit(cloud, _announcement(cache, state, None), update)


def cache_of(cloud: Cloud, message: Dispatch) -> Cache | None:
    return cloud.table.get(
        Cache, cluster=message.cluster, dataset=message.dataset, version=message.version
    )


def dispatch_of(cache: Cache) -> Dispatch:
    return Dispatch(cache.version, cache.dataset, cache.cluster)


def describe_all(cloud: Cloud, cluster: Cluster, caches: Sequence[Cache]) -> list[CacheInfo]:
    found = cloud.table.by_id(Dataset, (cache.dataset for cache in caches))
    versions = cloud.table.by_id(Version, (cache.version for cache in caches))
    return [describe(c, found[c.dataset], versions[c.version], cluster) for c in caches]


def describe(cache: Cache, dataset: Dataset, version: Version, cluster: Cluster) -> CacheInfo:
    return CacheInfo(
        dataset=dataset.id,
        name=dataset.name,
        org=dataset.org_name,
        access=dataset.access,
        version=version.number,
        version_id=version.id,
        manifest=version.manifest,
        cluster=cluster.name,
        cluster_id=cluster.id,
        state=cache.state,
        files=version.files,
        bytes=version.bytes,
        bytes_done=cache.bytes_done,
        bytes_lacking=cache.bytes_lacking,
        bytes_fetched=cache.bytes_fetched,
        error=cache.error,
    )


def _want(actor: Actor, dataset: Dataset, version: Version, cluster: Cluster) -> Cache:
    cache = Cache(
        cluster=cluster.id,
        dataset=dataset.id,
        version=version.id,
        org=actor.org.id,
        requested_at=now(),
        progressed_at=now(),
        due=now() + STALL,
    )
    present = cache_of(actor.cloud, dispatch_of(cache))
    if present and present.state in WANTED:
        return present
    write = Replace(cache, when={"state": frozenset({"failed", "evicted"})})
    commit(actor.cloud, _announcement(cache, "queued", actor.user.email), write)
    return cache


def _announcement(cache: Cache, state: CacheState, by: str | None) -> Event:
    ids = {"dataset": cache.dataset, "version_id": cache.version, "cluster_id": cache.cluster}
    return event(f"Cache {state.title()}", cache.org, by, **ids)
