"""Asking for versions on clusters, and following what becomes of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.cloud import Cloud
from silo.aws.writes import Fields, Replace, Update, Write
from silo.model.base import DAY, MINUTE, Event, Page, now
from silo.model.clusters import (
    FILLING,
    WANTED,
    Cache,
    CacheInfo,
    CacheState,
    Cluster,
    Follow,
    Places,
)
from silo.model.datasets import IN_PROGRESS, Dataset, Version
from silo.model.errors import Conflict, Forbidden, NotFound
from silo.model.messages import Dispatch
from silo.model.names import Ref
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.events import commit, event, left_to_sweep
from silo.service.fleet import clusters
from silo.service.paging import Paging

STALL = 2 * MINUTE
GIVE_UP_ON_AGENT = DAY


class NewCaches(BaseModel, extra="forbid"):
    dataset: str
    clusters: list[str] = Field(min_length=1, max_length=50)
    follow: bool = Field(False, description="Also ask for each later version.")
    pin: bool = False


class Joined(NamedTuple):
    cache: Cache
    dataset: Dataset
    version: Version


def add(actor: Actor, request: NewCaches) -> list[CacheInfo]:
    """Asking again for what is wanted already changes nothing."""
    cloud, org = actor.cloud, actor.org.id
    dataset, version = datasets.resolve(actor, request.dataset)
    if version.state != "stored" and version.state not in IN_PROGRESS:
        raise Conflict(f"{dataset.name}@{version.number} is {version.state}, not stored.")
    chosen = {c.id: c for c in (clusters.find(actor, name) for name in request.clusters)}
    if revoked := [cluster.name for cluster in chosen.values() if cluster.token is None]:
        raise Conflict(f"The token of {revoked[0]!r} is revoked. Run `silo cluster rotate` first.")
    for id in chosen if request.follow else ():
        cloud.table.write(Replace(Follow(dataset=dataset.id, org=org, cluster=id)))
    caches = [want(cloud, org, version, id, actor.user.email) for id in chosen]
    if request.pin:
        caches = [set_pin(cloud, cache, org, True) for cache in caches]
    with left_to_sweep():
        cloud.queues.send(*(dispatch_of(c) for c in caches if c.bytes_lacking is None))
    return [describe(cache, dataset, version, chosen[cache.cluster]) for cache in caches]


def pin(actor: Actor, cluster_name: str, text: str, pinned: bool = True) -> list[CacheInfo]:
    """Without a version number, pins the newest version there, or unpins them all."""
    cluster, found = _matching(actor, cluster_name, text, WANTED)
    return [
        describe(set_pin(actor.cloud, cache, actor.org.id, pinned), dataset, version, cluster)
        for cache, dataset, version in (found[-1:] if pinned else found)
    ]


def remove(actor: Actor, cluster_name: str, text: str) -> list[CacheInfo]:
    """Without a version number, withdraws every version there."""
    cluster, found = _matching(actor, cluster_name, text, WANTED | {"failed"})
    for cache, dataset, version in found:
        label = f"{dataset.name}@{version.number}"
        if actor.org.id not in (cache.org, dataset.org, cluster.org):
            raise Forbidden(f"Another organisation asked for {label}, so it is theirs to remove.")
        if cache.pinned_by:
            who = "Run `silo cache unpin`" if actor.org.id in cache.pinned_by else "Others need it"
            raise Conflict(f"{label} is pinned on {cluster.name!r}. {who}.")
    for cache, _, _ in found:
        if not withdraw(actor.cloud, cache, {"pinned_by": ()}, actor.user.email):
            raise Conflict("It was pinned at the same moment. See `silo cache list`.")
    return [describe(replace(c, state="evicted", error=None), d, v, cluster) for c, d, v in found]


def show(actor: Actor, cluster_name: str, version_id: str) -> CacheInfo:
    cloud, cluster = actor.cloud, clusters.find(actor, cluster_name)
    dataset, version = datasets.find_version(cloud, actor.org.id, version_id)
    cache = cloud.table.get(Cache, cluster=cluster.id, dataset=dataset.id, version=version.id)
    if cache is None and version.unchanged:
        return show(actor, cluster.id, version.base or "")
    if cache is None:
        raise NotFound(f"{dataset.name!r} is not on {cluster.name!r}. Run `silo cache add`.")
    return describe(cache, dataset, version, cluster)


def list_caches(actor: Actor, cluster_name: str, paging: Paging) -> Page[CacheInfo]:
    cluster = clusters.find(actor, cluster_name)
    page = actor.cloud.table.page(Cache, cluster=cluster.id, **paging)
    return Page(_visible(actor, {cluster.id: cluster}, page.items), page.next)


def holders(actor: Actor, dataset_ids: Collection[str]) -> dict[str, list[CacheInfo]]:
    """The caches of each dataset, evicted ones apart. It takes one query for each cluster."""
    usable = {cluster.id: cluster for cluster in clusters.all_of(actor.cloud, actor.org.id)}
    only = {"dataset": next(iter(dataset_ids))} if len(dataset_ids) == 1 else {}
    caches = (c for id in usable for c in actor.cloud.table.query(Cache, cluster=id, **only))
    kept = (c for c in caches if c.dataset in dataset_ids and c.state != "evicted")
    found = defaultdict(list)
    for info in _visible(actor, usable, kept):
        if info.state != "evicted":
            found[info.dataset].append(info)
    return {id: found[id] for id in dataset_ids}


def locate(actor: Actor, text: str) -> Places:
    dataset, version = datasets.resolve(actor, text)
    folder = actor.cloud.silo / dataset.id
    return Places(
        dataset=dataset.id,
        name=dataset.name,
        org=dataset.org_name,
        version=version.number,
        state=version.state,
        silo=f"s3://{folder.bucket}/{folder.prefix}" if dataset.org == actor.org.id else None,
        manifest=version.manifest,
        caches=[c for c in holders(actor, [dataset.id])[dataset.id] if c.version_id == version.id],
    )


def available_on(actor: Actor, cluster: Cluster) -> list[CacheInfo]:
    caches = actor.cloud.table.query(Cache, cluster=cluster.id)
    found = _visible(actor, {cluster.id: cluster}, (c for c in caches if c.state != "evicted"))
    found = [cache for cache in found if cache.state == "available"]
    return sorted(found, key=lambda cache: (cache.name, cache.dataset, cache.version))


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


def _visible(actor: Actor, on: dict[str, Cluster], caches: Iterable[Cache]) -> list[CacheInfo]:
    return [
        describe(cache, dataset, version, on[cache.cluster])
        for cache, dataset, version in join(actor.cloud, caches)
        if datasets.may_read(actor.org.id, dataset, version)
    ]


def _matching(
    actor: Actor, cluster_name: str, text: str, states: frozenset[CacheState]
) -> tuple[Cluster, list[Joined]]:
    cluster, ref = clusters.find(actor, cluster_name), Ref.parse(text)
    dataset = datasets.find_dataset(actor, ref)
    caches = actor.cloud.table.query(Cache, cluster=cluster.id, dataset=dataset.id)
    chosen = (c for c in caches if c.state in states and ref.version in (None, c.number))
    found = [
        j for j in join(actor.cloud, chosen) if datasets.may_read(actor.org.id, dataset, j.version)
    ]
    if not found:
        raise NotFound(f"{text!r} is not on {cluster.name!r}. See `silo cache list`.")
    return cluster, sorted(found, key=lambda joined: joined.version.number)


def _announcement(cache: Cache, state: CacheState, by: str | None) -> Event:
    ids = {"dataset": cache.dataset, "version_id": cache.version, "cluster_id": cache.cluster}
    return event(f"Cache {state.title()}", cache.org, by, **ids)
