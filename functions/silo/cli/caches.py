"""`silo cache`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from silo.cli.app import DatasetRef, Json, Org, Wait, connect, group
from silo.cli.output import say, show_table
from silo.cli.progress import progress
from silo.model.text import size

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.model.clusters import CacheInfo


@group("cache").command()
def add(
    dataset: DatasetRef,
    cluster: Annotated[list[str], Option(help="May be repeated.")],
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Ask for a dataset on some clusters."""
    silo = connect(org)
    caches = silo.caches.add(dataset, cluster)
    for waiting in (cache for cache in caches if cache.state == "queued"):
        if silo.clusters.get(waiting.cluster_id).state != "live":
            say(f"No agent is running on {waiting.cluster}. This waits until `silo agent` does.")
    if wait:
        caches = watch(silo, caches)
    _show(caches, json)
    if wait and any(cache.state != "available" for cache in caches):
        raise Exit(1)


@group("cache").command("list")
def list_caches(cluster: str | None = None, org: Org = None, json: Json = False) -> None:
    """List the caches on one cluster, or on all."""
    _show(connect(org).caches.list(cluster), json)


def watch(silo: "Silo", caches: Sequence["CacheInfo"]) -> Sequence["CacheInfo"]:
    with progress() as update:
        return silo.caches.wait(
            caches, lambda c: update(f"{c.label} on {c.cluster}", c.state, c.bytes_done, c.bytes)
        )


def _show(caches: Iterable["CacheInfo"], json: bool) -> None:
    listed = list(caches)
    show_table(
        listed,
        {
            "DATASET": lambda c: c.label,
            "CLUSTER": lambda c: c.cluster,
            "STATE": lambda c: c.state,
            "SIZE": lambda c: size(c.bytes),
            "FETCHED": lambda c: size(c.bytes_fetched),
        },
        json=json,
        empty="There are no caches yet. Run `silo cache add DATASET --cluster NAME`.",
    )
    for cache in listed:
        if cache.error:
            say(f"{cache.label} on {cache.cluster}: {cache.error}")
