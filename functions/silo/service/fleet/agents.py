"""What an agent may ask and say."""

from contextlib import suppress
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.cloud import Cloud
from silo.aws.writes import Update
from silo.model.base import now
from silo.model.clusters import FILLING, WANTED, Cache, CacheInfo, Cluster, Orders, Withdrawal
from silo.model.errors import Conflict, NotFound, Unauthorized
from silo.service.accounts.access import Agent
from silo.service.accounts.secrets import matches, owner_of
from silo.service.catalog import datasets, links
from silo.service.fleet import caches, clusters

BUSY_SECONDS = 2
SEEN_PRECISION = 20
Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class Disk(BaseModel, extra="forbid"):
    root: str = Field(max_length=4096)
    bytes_free: Count
    bytes_used: Count
    inodes_used: Count


class Heartbeat(Disk):
    has_agent: bool = False


class Report(BaseModel, extra="forbid"):
    state: Literal["queued", "downloading", "available", "failed"]
    bytes_done: Count = 0
    bytes_fetched: Count = 0
    error: str | None = Field(None, max_length=4000)
    disk: Disk | None = None


def heartbeat(agent: Agent, request: Heartbeat) -> Orders:
    cloud, cluster = agent.cloud, agent.cluster
    changed = (cluster.bytes_used, cluster.root) != (request.bytes_used, request.root)
    changed |= request.has_agent and not cluster.has_agent
    if changed or now() - (cluster.seen_at or 0) >= SEEN_PRECISION:
        seen = {"seen_at": now(), **request.model_dump()}
        seen["has_agent"] = request.has_agent or cluster.has_agent
        cloud.table.write(Update(cluster, set=seen))
        cluster = replace(cluster, **seen)
    kept, withdrawn = _review(cloud, cluster)
    wanted = [joined for joined in kept if joined.cache.state in WANTED]
    idle = cloud.settings.heartbeat_seconds
    return Orders(
        cluster=clusters.describe(cluster),
        wanted=[
            caches.describe(*joined, cluster)
            for joined in wanted
            if joined.cache.bytes_lacking is not None or joined.cache.state != "queued"
        ],
        withdrawn=withdrawn,
        next_in=min(idle, BUSY_SECONDS) if any(j.cache.state in FILLING for j in wanted) else idle,
    )


def last_orders(cloud: Cloud, secret: str) -> list[Withdrawal]:
    """The one thing that a revoked token may ask: what its cluster must delete."""
    cluster = cloud.table.get(Cluster, id=owner_of(secret))
    if not (cluster and matches(secret, cluster.revoked_token)):
        raise Unauthorized("This is not the revoked token of a cluster.")
    return _review(cloud, cluster)[1]


def report(agent: Agent, version_id: str, request: Report) -> CacheInfo:
    cloud, cluster = agent.cloud, agent.cluster
    version, _ = links.readable(agent, version_id)
    key = {"cluster": cluster.id, "dataset": version.dataset, "version": version.id}
    changes = request.model_dump(exclude={"state", "disk"}, exclude_unset=True)
    also = []
    if cache := cloud.table.get(Cache, **key):
        if request.disk:
            repeated = (cache.state, cache.bytes_fetched) == (request.state, request.bytes_fetched)
            fetched = 0 if repeated else request.bytes_fetched
            seen = request.disk.model_dump()
            also.append(Update(cluster, set=seen, add={"bytes_fetched": fetched}))
        if caches.move(cloud, cache, request.state, changes, {"state": WANTED}, *also):
            moved = replace(cache, **{"error": None, **changes}, state=request.state)
            return caches.describe(*caches.join(cloud, [moved])[0], cluster)
    raise Conflict("This cache is no longer wanted. Ask again with `silo cache add`.")


def evict(agent: Agent, dataset: str, version_id: str) -> Withdrawal:
    """The agent asks first, so a pin counts from the moment that it is made."""
    cache = _cache(agent, dataset, version_id)
    if not caches.withdraw(agent.cloud, cache, {"pinned_by": ()}):
        raise Conflict("This cache is pinned, so it stays until `silo cache unpin`.")
    return _withdrawal(cache)


def removed(agent: Agent, dataset: str, version_id: str) -> Withdrawal:
    cache = _cache(agent, dataset, version_id)
    agent.cloud.table.write(Update(cache, set={"withdrawn": False}))
    return _withdrawal(cache)


def _review(cloud: Cloud, cluster: Cluster) -> tuple[list[caches.Joined], list[Withdrawal]]:
    """Withdraws what the cluster may no longer have. Returns what stays, and what must go."""
    records = list(cloud.table.query(Cache, cluster=cluster.id))
    present = [cache for cache in records if cache.state != "evicted"]
    kept = [joined for joined in caches.join(cloud, present) if caches.may_stay(*joined, cluster)]
    kept = [_without_lost_pins(cloud, joined, cluster) for joined in kept]
    staying = {joined.cache.version for joined in kept}
    gone = [cache for cache in records if cache.withdrawn] + [
        cache
        for cache in present
        if cache.version not in staying and caches.withdraw(cloud, cache, {"org": cache.org})
    ]
    # An import that found nothing new gives its number back, and a later version takes it.
    numbers = {(j.cache.dataset, j.cache.number) for j in kept if j.version.manifest}
    return kept, [_withdrawal(c) for c in gone if (c.dataset, c.number) not in numbers]


def _without_lost_pins(cloud: Cloud, joined: caches.Joined, cluster: Cluster) -> caches.Joined:
    """An organisation that has lost the cluster or the dataset could never unpin it."""
    cache, dataset, version = joined
    for org in cache.pinned_by if cache.state in WANTED else ():
        if not (cluster.serves(org) and datasets.may_read(org, dataset, version)):
            with suppress(Conflict):
                cache = caches.set_pin(cloud, cache, org, False)
    return joined._replace(cache=cache)


def _cache(agent: Agent, dataset: str, version_id: str) -> Cache:
    key = {"cluster": agent.cluster.id, "dataset": dataset, "version": version_id}
    if cache := agent.cloud.table.get(Cache, **key):
        return cache
    raise NotFound(f"No member has asked for {version_id!r} on this cluster.")


def _withdrawal(cache: Cache) -> Withdrawal:
    return Withdrawal(cache.dataset, cache.number, cache.version)
