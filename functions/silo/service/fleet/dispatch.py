"""Checks a cache request and sizes its transfer, before the agent is told of it."""

from contextlib import suppress
from itertools import starmap

from silo.aws.cloud import Cloud
from silo.aws.writes import Delete, Update
from silo.model.base import now
from silo.model.clusters import Cache, Cluster, FanOut, Follow, Transfer
from silo.model.datasets import IN_PROGRESS, Dataset, Version
from silo.model.errors import Conflict, Damaged
from silo.model.messages import Dispatch
from silo.model.text import size
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.fleet import caches, clusters
from silo.store.chunks import place
from silo.store.compare import paired, to_fetch

SHARDS_COMPARED_AT_ONCE = 32
"""What an API call may read to size transfers: about a quarter of a million files."""


def dispatch(cloud: Cloud, message: Dispatch) -> None:
    cache = caches.cache_of(cloud, message)
    if cache is None or cache.state != "queued" or cache.bytes_lacking is not None:
        return
    dataset, version = datasets.find_version(cloud, cache.org, cache.version)
    if version.state in IN_PROGRESS:
        cloud.table.write(Update(cache, set={"progressed_at": now()}))
        return
    if version.unchanged:
        _ask_for_base(cloud, cache, version)
        return
    if version.state != "stored":
        raise Conflict(f"The import ended as {version.state}. {version.error or ''}".strip())
    cluster = cloud.table.get(Cluster, id=cache.cluster)
    if refusal := cluster and _refusal(cluster, dataset, version):
        raise Conflict(refusal)
    try:
        lacking = _lacking(cloud, _nearest_held(cloud, cache.cluster, version), version)
    except Damaged:  # Damage to the version that the cluster holds must not keep this one out.
        lacking = version.bytes_stored
    cloud.table.write(Update(cache, set={"bytes_lacking": lacking}))


def fan_out(cloud: Cloud, message: FanOut) -> None:
    """Moves on the requests made during an import, and makes those of the clusters that follow."""
    dataset = cloud.table.get(Dataset, id=message.dataset)
    version = cloud.table.get(Version, id=message.version)
    if not (dataset and version):
        return
    usable = {cluster.id: cluster for cluster in clusters.all_of(cloud, dataset.org)}
    is_new = version.state == "stored" and not version.unchanged
    follows = list(cloud.table.query(Follow, dataset=dataset.id)) if is_new else []
    usable |= cloud.table.by_id(Cluster, (f.cluster for f in follows if f.cluster not in usable))
    keys = ({"cluster": id, "dataset": dataset.id, "version": version.id} for id in usable)
    asked = cloud.table.get_many(Cache, keys)
    # A repeated event must not bring back what was evicted since.
    ended = {cache.cluster for cache in asked if cache.state in ("evicted", "failed")}
    for follow in follows:
        cluster = usable[follow.cluster]
        open_to_it = cluster.token and cluster.serves(follow.org) and cluster.id not in ended
        if open_to_it and datasets.may_read(follow.org, dataset, version):
            asked.append(caches.want(cloud, follow.org, version, cluster.id, None))
    cloud.queues.send(*{caches.dispatch_of(c) for c in asked if c.bytes_lacking is None})
    if is_new:
        cloud.table.write(Update(version, set={"due": None}))


def transfers(actor: Actor, text: str) -> list[Transfer]:
    """What each of the organisation's clusters would fetch. Nothing is asked for."""
    cloud, (dataset, version) = actor.cloud, datasets.resolve(actor, text)
    shards = len(datasets.manifest_of(cloud, version).index.shards)
    known, allowance = {None: version.bytes_stored, version.id: 0}, SHARDS_COMPARED_AT_ONCE
    found = []
    for cluster in clusters.all_of(cloud, actor.org.id):
        held = _nearest_held(cloud, cluster.id, version)
        key = held.id if held else None
        if held and key not in known:
            with suppress(Damaged):  # Then the size is not known, and the agent will cope.
                cost = 0
                if _counted_at_seal(held, version) is None:
                    cost = max(shards, len(datasets.manifest_of(cloud, held).index.shards))
                if cost <= allowance:
                    known[key], allowance = _lacking(cloud, held, version), allowance - cost
        lacking, refusal = known.get(key, version.bytes_stored), _refusal(cluster, dataset, version)
        found.append(Transfer(cluster.name, cluster.id, lacking, key in known, refusal))
    return found


def _ask_for_base(cloud: Cloud, cache: Cache, version: Version) -> None:
    """The import found nothing new, so the request is for the version that was there."""
    _, base = datasets.find_version(cloud, cache.org, version.base or "")
    instead = caches.want(cloud, cache.org, base, cache.cluster, None)
    for org in cache.pinned_by:
        instead = caches.set_pin(cloud, instead, org, True)
    cloud.queues.send(caches.dispatch_of(instead))
    cloud.table.write(Delete(cache))


def _refusal(cluster: Cluster, dataset: Dataset, version: Version) -> str | None:
    if cluster.token is None:
        return f"The token of {cluster.name!r} is revoked. Run `silo cluster rotate` first."
    if dataset.access == "private" and cluster.shared and dataset.org not in cluster.groups:
        return (
            f"{cluster.name!r} is shared, and {dataset.org_name!r} has no Unix group there to keep "
            "private data to. Ask an operator to run `silo cluster share` with --group."
        )
    if version.bytes > (cluster.max_bytes or version.bytes):
        return (
            f"It needs {size(version.bytes)}, and the whole budget of {cluster.name!r} is "
            f"{size(cluster.max_bytes or 0)}. Raise it with `silo cluster set --max-bytes`."
        )
    return None


def _lacking(cloud: Cloud, held: Version | None, version: Version) -> int:
    if held is None:
        return version.bytes_stored
    if (counted := _counted_at_seal(held, version)) is not None:
        return counted
    old, new = (datasets.manifest_of(cloud, each).unchecked() for each in (held, version))
    return sum(starmap(to_fetch, paired(old, new, place)))


def _counted_at_seal(held: Version, version: Version) -> int | None:
    changes = version.summary and version.summary.changes
    return changes.bytes_lacking if changes and changes.since == held.number else None


def _nearest_held(cloud: Cloud, cluster: str, version: Version) -> Version | None:
    """The version that the agent will take unchanged files from."""
    siblings = cloud.table.query(Cache, cluster=cluster, dataset=version.dataset)
    held = caches.join(cloud, (cache for cache in siblings if cache.state == "available"))
    return min(
        (v for _, dataset, v in held if datasets.may_read(dataset.org, dataset, v)),
        key=lambda v: (abs(v.number - version.number), v.number),
        default=None,
    )
