"""`silo mount`, for people who launch jobs with their own tools."""

import os
from contextlib import ExitStack
from pathlib import PurePath
from typing import Annotated, Literal

from typer import Option

from silo.cli.caches import Cluster, watch
from silo.cli.options import DatasetRef, Json, Org, Root, connect
from silo.cli.output import print_json, say
from silo.cli.roots import supplying
from silo.model.errors import SiloError, Unauthorized, Unavailable

Target = Literal["docker", "podman", "apptainer", "pyxis", "kubernetes"]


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
    if target == "kubernetes":
        text = runtimes.pod(tree, image, claim)
        print_json({"path": str(tree), "manifest": text}) if json else print(text)
    else:
        flags = runtimes.flags(target, tree)
        print_json({"path": str(tree), "flags": flags}) if json else print(shlex.join(flags))


def _pinned_on(cluster: str, dataset: str, org: str | None) -> PurePath:
    silo = connect(org)
    [cache] = watch(silo, silo.caches.add(dataset, [cluster], pin=True))
    if cache.path is None:
        raise SiloError(cache.standing)
    say(f"{cache.label} is pinned until `silo cache unpin`.")
    return PurePath(cache.path)


def _pinned_here(root: str | None, dataset: str, org: str | None) -> PurePath:
    from silo.cluster.cache.holds import MAX_SECONDS, reserve

    with supplying(root, org) as supply, ExitStack() as holds:
        supply.join_cluster()
        cached = supply.hold(supply.resolve(dataset), "`silo mount`", holds)
        try:
            connect(org).caches.add(cached.label.ref, [supply.root.bound().cluster], pin=True)
            say(f"{cached.label} is pinned until `silo cache unpin`.")
        except (Unauthorized, Unavailable):
            reserve(cached, f"mount-{os.geteuid()}", "`silo mount`", MAX_SECONDS)
            say(f"The service cannot be asked to pin {cached.label}, so it is held for 30 days.")
    return cached.data
