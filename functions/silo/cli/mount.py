"""`silo mount` and `silo locate dataset`: where a version is, for people's own tools."""

import os
from contextlib import ExitStack
from enum import StrEnum
from operator import itemgetter
from pathlib import PurePath
from typing import Annotated

from typer import Option

from silo.cli.app import DatasetRef, Json, Org, Root, app, connect, group
from silo.cli.caches import Cluster, state_of, watch
from silo.cli.output import print_json, say, show_table
from silo.cli.progress import progress
from silo.model.errors import SiloError, Unauthorized, Unavailable


class Target(StrEnum):
    DOCKER = "docker"
    PODMAN = "podman"
    APPTAINER = "apptainer"
    PYXIS = "pyxis"
    KUBERNETES = "kubernetes"


@app.command()
def mount(
    dataset: DatasetRef,
    target: Annotated[Target, Option("--for", help="What will launch the job.")],
    cluster: Cluster = None,
    claim: Annotated[str | None, Option(help="Kubernetes: the claim that holds the root.")] = None,
    image: Annotated[str, Option(help="Kubernetes: the pod's image.")] = "busybox",
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Cache and pin a dataset, and print the flags or the manifest that put it at /data."""
    import shlex

    from silo.cluster.job import runtimes

    tree = _pinned_on(cluster, dataset, org) if cluster else _pinned_here(root, dataset, org)
    if target == Target.KUBERNETES:
        text = runtimes.pod(tree, image, claim)
        print_json({"path": str(tree), "manifest": text}) if json else print(text)
    else:
        flags = runtimes.flags(target, tree)
        print_json({"path": str(tree), "flags": flags}) if json else print(shlex.join(flags))


@group("locate").command("dataset")
def locate(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """Show every place that a version is: the silo, and each cluster's folder."""
    places = connect(org).caches.locate(dataset)
    say(f"{places.org}/{places.name}@{places.version}")
    if json:
        print_json(places)
        return
    rows: list[tuple[str, str, str | None]] = [("silo", places.state, places.silo)]
    rows += [(cache.cluster, state_of(cache), cache.path) for cache in places.caches]
    columns = {"PLACE": itemgetter(0), "STATE": itemgetter(1), "PATH": itemgetter(2)}
    show_table(rows, columns, json=False, empty="")


def _pinned_on(cluster: str, dataset: str, org: str | None) -> PurePath:
    silo = connect(org)
    [cache] = watch(silo, silo.caches.add(dataset, [cluster], pin=True))
    if cache.path is None:
        raise SiloError(f"The cache of {cache.label} is {cache.state}. {cache.error or ''}")
    say(f"{cache.label} is pinned until `silo cache unpin`.")
    return PurePath(cache.path)


def _pinned_here(root: str | None, dataset: str, org: str | None) -> PurePath:
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.holds import MAX_SECONDS, reserve
    from silo.cluster.cache.supply import Supply

    here = roots.Root.at(root)
    with progress() as update, ExitStack() as holds:
        supply = Supply(here, org, say, update)
        supply.join_cluster()
        cached = supply.hold(supply.resolve(dataset), "`silo mount`", holds)
        try:
            connect(org).caches.add(cached.label.ref, [here.bound().cluster], pin=True)
            say(f"{cached.label} is pinned until `silo cache unpin`.")
        except (Unauthorized, Unavailable):
            reserve(cached, f"mount-{os.geteuid()}", "`silo mount`", MAX_SECONDS)
            say(f"The service cannot be asked to pin {cached.label}, so it is held for 30 days.")
    return cached.data
