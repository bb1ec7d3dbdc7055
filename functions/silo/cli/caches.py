"""`silo cache`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from silo.cli.options import DatasetRef, Json, Org, Root, Wait, connect
from silo.cli.output import print_json, say, show_table
from silo.cli.progress import progress
from silo.model.errors import Invalid
from silo.model.text import size

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.model.clusters import CacheInfo

Cluster = Annotated[str | None, Option(help="Without it, the cluster of SILO_ROOT.")]


def add(
    dataset: DatasetRef,
    cluster: Annotated[list[str] | None, Option(help="May be repeated. Else SILO_ROOT's.")] = None,
    follow: Annotated[bool, Option("--follow", help="Also each later version.")] = False,
    pin: Annotated[bool, Option("--pin", help="Keep it from being evicted.")] = False,
    wait: Wait = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Ask for a dataset on some clusters, even while it is importing."""
    silo = connect(org)
    caches = silo.caches.add(dataset, cluster or [cluster_of(None, root)], follow=follow, pin=pin)
    queued = {cache.cluster_id: cache for cache in caches if cache.state == "queued"}
    for transfer in silo.caches.transfers(caches[0].ref) if queued and caches[0].manifest else ():
        if transfer.cluster_id in queued:
            most = "" if transfer.exact else "at most "
            say(f"{transfer.cluster} will fetch {most}{size(transfer.bytes)}.")
    for waiting in queued.values():
        if waiting.cluster_state != "live":
            say(f"No agent is running on {waiting.cluster}. This waits until `silo agent` does.")
    if wait:
        caches = watch(silo, caches)
    show_caches(caches, json)
    if wait and any(cache.state != "available" for cache in caches):
        raise Exit(1)


def list_caches(cluster: str | None = None, org: Org = None, json: Json = False) -> None:
    """List the caches on one cluster, or on all."""
    show_caches(connect(org).caches.list(cluster), json)


def pin_cache(
    dataset: DatasetRef,
    cluster: Cluster = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Keep a cache from being evicted. Without @VERSION, the newest there."""
    show_caches(connect(org).caches.pin(dataset, cluster_of(cluster, root)), json)


def unpin(
    dataset: DatasetRef,
    cluster: Cluster = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Let a cache be evicted. Without @VERSION, every version."""
    show_caches(connect(org).caches.unpin(dataset, cluster_of(cluster, root)), json)


def remove(
    dataset: DatasetRef,
    cluster: Cluster = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Take a dataset off a cluster, once no job is using it. Without @VERSION, every version."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.supply import Supply

    silo = connect(org)
    caches = silo.caches.remove(dataset, cluster_of(cluster, root))
    show_caches(caches, json)
    supply = Supply(roots.Root.at(root), org, say, lambda *step: None) if root else None
    if not (supply and supply.carry_out(silo, caches[0].cluster_id)):
        say("The agent deletes the files once no job is running on them.")


def unfollow(
    dataset: DatasetRef,
    cluster: Cluster = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Stop sending a cluster a dataset's new versions."""
    left = connect(org).caches.unfollow(dataset, cluster_of(cluster, root))
    print_json(left) if json else say(f"Still following it: {', '.join(left) or 'no cluster'}.")


def cluster_of(name: str | None, root: str | None) -> str:
    from silo.cluster.cache import root as roots

    if not (name or root):
        raise Invalid("Say which cluster with --cluster, or set SILO_ROOT.")
    return name or roots.Root.at(root).bound().cluster


def state_of(cache: "CacheInfo") -> str:
    if cache.state == "available" and cache.cluster_state != "live":
        return f"available when last heard from (cluster is {cache.cluster_state})"
    return cache.state


def watch(silo: "Silo", caches: Sequence["CacheInfo"]) -> Sequence["CacheInfo"]:
    with progress() as update:
        return silo.caches.wait(
            caches, lambda c: update(f"{c.label} on {c.cluster}", c.state, c.bytes_done, c.bytes)
        )


def show_caches(caches: Iterable["CacheInfo"], json: bool) -> None:
    listed = list(caches)
    show_table(
        listed,
        {
            "DATASET": lambda c: c.label,
            "CLUSTER": lambda c: c.cluster,
            "STATE": state_of,
            "SIZE": lambda c: size(c.bytes),
            "FETCHED": lambda c: size(c.bytes_fetched),
            "PINNED": lambda c: "yes" if c.pinned else None,
        },
        json=json,
        empty="There are no caches yet. Run `silo cache add DATASET --cluster NAME`.",
    )
    for cache in listed:
        if cache.error:
            say(f"{cache.label} on {cache.cluster}: {cache.error}")
