"""What members ask for: caches, pins and follows, and where a dataset is."""

from collections.abc import Iterable

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.writes import Delete, Replace
from silo.model.base import Page
from silo.model.clusters import WANTED, Cache, CacheInfo, CacheState, Cluster, Follow, Places
from silo.model.datasets import IN_PROGRESS
from silo.model.errors import Conflict, Forbidden, NotFound
from silo.model.names import Ref
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.events import left_to_sweep
from silo.service.fleet import caches, clusters
from silo.service.fleet.caches import Joined
from silo.service.paging import Paging


class NewCaches(BaseModel, extra="forbid"):
    dataset: str
    clusters: list[str] = Field(min_length=1, max_length=50)
    follow: bool = Field(False, description="Also ask for each later version.")
    pin: bool = False


def add(actor: Actor, request: NewCaches) -> list[CacheInfo]:
    """Asking again for what is wanted already changes nothing."""
    cloud, org = actor.cloud, actor.org.id
    dataset, version = datasets.resolve(actor, request.dataset)
    if version.state != "stored" and version.state not in IN_PROGRESS:
        raise Conflict(
            f"{dataset.name}@{version.number} is {version.state}, not stored. "
            "Run `silo dataset retry`, or name another @VERSION."
        )
    chosen = {c.id: c for c in (clusters.find(actor, name) for name in request.clusters)}
    if revoked := [cluster.name for cluster in chosen.values() if cluster.token is None]:
        raise Conflict(f"The token of {revoked[0]!r} is revoked. Run `silo cluster rotate` first.")
    for id in chosen if request.follow else ():
        cloud.table.write(Replace(Follow(dataset=dataset.id, org=org, cluster=id)))
    wanted = [caches.want(cloud, org, version, id, actor.user.email) for id in chosen]
    if request.pin:
        wanted = [caches.set_pin(cloud, cache, org, True) for cache in wanted]
    with left_to_sweep():
        cloud.queues.send(*(caches.dispatch_of(c) for c in wanted if c.bytes_lacking is None))
    return [caches.describe(cache, dataset, version, chosen[cache.cluster]) for cache in wanted]


def pin(actor: Actor, cluster_name: str, text: str, pinned: bool = True) -> list[CacheInfo]:
    """Without a version number, pins the newest version there, or unpins them all."""
    cluster, found = _matching(actor, cluster_name, text, WANTED)
    return [
        caches.describe(
            caches.set_pin(actor.cloud, cache, actor.org.id, pinned), dataset, version, cluster
        )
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
        if not caches.withdraw(actor.cloud, cache, {"pinned_by": ()}, actor.user.email):
            raise Conflict("It was pinned at the same moment. See `silo cache list`.")
    return [
        caches.describe(replace(cache, state="evicted", error=None), dataset, version, cluster)
        for cache, dataset, version in found
    ]


def show(actor: Actor, cluster_name: str, version_id: str) -> CacheInfo:
    cloud, cluster = actor.cloud, clusters.find(actor, cluster_name)
    dataset, version = datasets.find_version(cloud, actor.org.id, version_id)
    cache = cloud.table.get(Cache, cluster=cluster.id, dataset=dataset.id, version=version.id)
    if cache is None and version.unchanged:
        return show(actor, cluster.id, version.base or "")
    if cache is None:
        raise NotFound(f"{dataset.name!r} is not on {cluster.name!r}. Run `silo cache add`.")
    return caches.describe(cache, dataset, version, cluster)


def list_caches(actor: Actor, cluster_name: str, paging: Paging) -> Page[CacheInfo]:
    cluster = clusters.find(actor, cluster_name)
    page = actor.cloud.table.page(Cache, cluster=cluster.id, **paging)
    return Page(_visible(actor, [cluster], page.items), page.next)


def list_all(actor: Actor, paging: Paging) -> Page[CacheInfo]:
    """Cluster by cluster. The cursor is a cluster's name, then the place among its caches."""
    name, _, place = (paging["after"] or "").partition("/")
    left = [each for each in clusters.all_of(actor.cloud, actor.org.id) if each.name >= name]
    records: list[Cache] = []
    for cluster in left:
        if (room := paging["limit"] - len(records)) == 0:
            return Page(_visible(actor, left, records), cluster.name)
        after = place if place and cluster.name == name else None
        page = actor.cloud.table.page(Cache, cluster=cluster.id, after=after, limit=room)
        records += page.items
        if page.next:
            return Page(_visible(actor, left, records), f"{cluster.name}/{page.next}")
    return Page(_visible(actor, left, records))


def holders(actor: Actor, dataset_id: str) -> list[CacheInfo]:
    """The dataset's caches on every cluster. It takes one query for each."""
    usable = clusters.all_of(actor.cloud, actor.org.id)
    return _present(actor, usable, dataset=dataset_id)


def available_on(actor: Actor, cluster: Cluster) -> list[CacheInfo]:
    found = [cache for cache in _present(actor, [cluster]) if cache.state == "available"]
    return sorted(found, key=lambda cache: (cache.name, cache.dataset, cache.version))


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
        caches=[c for c in holders(actor, dataset.id) if c.version_id == version.id],
    )


def following(actor: Actor, text: str) -> list[str]:
    """The names of the clusters that get each new version."""
    table, dataset = actor.cloud.table, datasets.find_dataset(actor, Ref.parse(text))
    follows = table.query(Follow, dataset=dataset.id, org=actor.org.id)
    found = table.by_id(Cluster, (follow.cluster for follow in follows))
    return sorted(cluster.name for cluster in found.values() if cluster.serves(actor.org.id))


def unfollow(actor: Actor, cluster_name: str, text: str) -> list[str]:
    """Returns the clusters that still follow. The caches stay."""
    cluster = clusters.find(actor, cluster_name)
    dataset = datasets.find_dataset(actor, Ref.parse(text))
    follow = Follow(dataset=dataset.id, org=actor.org.id, cluster=cluster.id)
    if not actor.cloud.table.write(Delete(follow, when={"cluster": cluster.id})):
        raise NotFound(
            f"{cluster.name!r} does not follow {dataset.name!r}. See `silo cache following`."
        )
    return following(actor, dataset.id)


def _present(actor: Actor, on: list[Cluster], **only: str) -> list[CacheInfo]:
    """Leaves out what is evicted, and what will be at its cluster's next heartbeat."""
    table = actor.cloud.table
    records = (cache for cluster in on for cache in table.query(Cache, cluster=cluster.id, **only))
    found = _visible(actor, on, (cache for cache in records if cache.state != "evicted"))
    return [cache for cache in found if cache.state != "evicted"]


def _visible(actor: Actor, on: list[Cluster], records: Iterable[Cache]) -> list[CacheInfo]:
    by_id = {cluster.id: cluster for cluster in on}
    return [
        caches.describe(cache, dataset, version, by_id[cache.cluster])
        for cache, dataset, version in caches.join(actor.cloud, records)
        if datasets.may_read(actor.org.id, dataset, version)
    ]


def _matching(
    actor: Actor, cluster_name: str, text: str, states: frozenset[CacheState]
) -> tuple[Cluster, list[Joined]]:
    cluster, ref = clusters.find(actor, cluster_name), Ref.parse(text)
    dataset = datasets.find_dataset(actor, ref)
    records = actor.cloud.table.query(Cache, cluster=cluster.id, dataset=dataset.id)
    chosen = (c for c in records if c.state in states and ref.version in (None, c.number))
    found = [
        j
        for j in caches.join(actor.cloud, chosen)
        if datasets.may_read(actor.org.id, dataset, j.version)
    ]
    if not found:
        raise NotFound(f"{text!r} is not on {cluster.name!r}. See `silo cache list`.")
    return cluster, sorted(found, key=lambda joined: joined.version.number)
