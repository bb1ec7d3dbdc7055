"""`silo cache`."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from silo.cli.options import DatasetRef, Json, Org, Root, Wait, connect
from silo.cli.output import print_json, say, show_table
from silo.cli.progress import progress
from silo.cli.roots import open_root, supplying
from silo.model.errors import Conflict, Invalid, SiloError
from silo.model.text import size

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.model.clusters import CacheInfo, Transfer

Cluster = Annotated[str | None, Option(help="Without it, the cluster of SILO_ROOT.")]


def add(
    dataset: DatasetRef,
    cluster: Annotated[list[str] | None, Option(help="May be repeated. Else SILO_ROOT's.")] = None,
    follow: Annotated[bool, Option("--follow", help="Also each later version.")] = False,
    pin: Annotated[bool, Option("--pin", help="Keep it from being evicted.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what each would fetch.")] = False,
    wait: Wait = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Ask for a dataset on some clusters, even while it is importing."""
    silo, clusters = connect(org), cluster or [cluster_of(None, root)]
    if dry_run:
        _preview(silo, dataset, clusters, json)
        return
    caches = silo.caches.add(dataset, clusters, follow=follow, pin=pin)
    queued = {cache.cluster_id: cache for cache in caches if cache.state == "queued"}
    if queued and caches[0].manifest:
        with suppress(SiloError):  # The request stands, whether or not it can be sized.
            for transfer in _transfers(silo, caches[0].ref, queued):
                say(f"{transfer.cluster} will fetch {_size_of(transfer)}.")
    for waiting in queued.values():
        if waiting.cluster_state != "live":
            say(waiting.no_agent)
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
    silo = connect(org)
    caches = silo.caches.remove(dataset, cluster_of(cluster, root))
    show_caches(caches, json)
    if root:
        with supplying(root, org) as supply:
            if supply.carry_out(silo, caches[0].cluster_id):
                return
    say("The agent deletes the files once no job is running on them.")


def following(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """List the clusters that get each new version of a dataset."""
    show_table(
        connect(org).caches.following(dataset),
        {"CLUSTER": str},
        json=json,
        empty="No cluster follows it. Run `silo cache add` with --follow.",
    )


def unfollow(
    dataset: DatasetRef,
    cluster: Cluster = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Stop sending a cluster a dataset's new versions."""
    left = connect(org).caches.unfollow(dataset, cluster_of(cluster, root))
    if json:
        print_json(left)
    say(f"Still following it: {', '.join(left) or 'no cluster'}.")


def cluster_of(name: str | None, root: str | None) -> str:
    if not (name or root):
        raise Invalid("Say which cluster with --cluster, or set SILO_ROOT.")
    return name or open_root(root).bound().cluster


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


def _preview(silo: "Silo", dataset: str, clusters: list[str], json: bool) -> None:
    transfers = _transfers(silo, dataset, [silo.clusters.get(name).id for name in clusters])
    show_table(
        transfers, {"CLUSTER": lambda t: t.cluster, "TO FETCH": _size_of}, json=json, empty=""
    )
    refusals = [transfer.refusal for transfer in transfers if transfer.refusal]
    if refusals:
        raise Conflict("\n".join(refusals))


def _transfers(silo: "Silo", dataset: str, cluster_ids: Container[str]) -> list["Transfer"]:
    return [each for each in silo.caches.transfers(dataset) if each.cluster_id in cluster_ids]


def _size_of(transfer: "Transfer") -> str:
    return size(transfer.bytes) if transfer.exact else f"at most {size(transfer.bytes)}"
