"""`silo container`."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from silo.cli.caches import Cluster, cluster_of, show_caches
from silo.cli.options import Json, Org, Root, connect
from silo.cli.output import say, show, show_table
from silo.cli.roots import open_root, supplying

if TYPE_CHECKING:
    from silo.model.containers import ContainerInfo

Runtime = Literal["docker", "podman", "apptainer"]


def create(
    name: str,
    cluster: Cluster = None,
    image: Annotated[str | None, Option(help="Without one, it has the machine's files.")] = None,
    dataset: Annotated[str | None, Option(help="What to mount at /data.")] = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Create a container on a cluster."""
    _show(connect(org).containers.create(name, cluster_of(cluster, root), image, dataset), json)


def mount(
    name: str,
    dataset: Annotated[str | None, Argument(help="Without one, lists the choices.")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Choose a stopped container's dataset, from those available on its cluster."""
    if dataset:
        _show(connect(org).containers.mount(name, dataset), json)
    else:
        show_caches(connect(org).containers.choices(name), json)


def start(
    name: str,
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND...]")] = None,
    runtime: Annotated[Runtime | None, Option(help="For an image. Else the first found.")] = None,
    root: Root = None,
    org: Org = None,
) -> None:
    """Run a shell or a command in a container, on this machine."""
    from silo.client.containers import ContainerSession
    from silo.cluster.job.container import started

    silo, here = connect(org), open_root(root)
    session = ContainerSession(silo.api, name, os.urandom(8).hex())
    with started(here, session, silo.containers.get(name)) as running, ExitStack() as holds:
        container = running.container
        with supplying(root, org) as supply:
            ref = f"{container.dataset}@{container.version}"
            cached = supply.hold(ref, f"container {name}", holds)
        say(f"/data is {cached.label}")
        code = running.run(cached, command or (), runtime)
    raise Exit(code)


def stop(name: str, org: Org = None, json: Json = False) -> None:
    """Stop a container, from any machine."""
    _show(connect(org).containers.stop(name), json)


def delete(name: str, org: Org = None, json: Json = False) -> None:
    """Delete a stopped container's record."""
    _show(connect(org).containers.delete(name), json)


def list_containers(org: Org = None, json: Json = False) -> None:
    """List the containers."""
    show_table(
        connect(org).containers.list(),
        {
            "NAME": lambda c: c.name,
            "CLUSTER": lambda c: c.cluster,
            "STATE": lambda c: c.state,
            "DATASET": lambda c: c.mounted,
            "IMAGE": lambda c: c.image,
            "HOST": lambda c: c.host,
        },
        json=json,
        empty="There are no containers yet. Run `silo container create NAME`.",
    )


def show_container(name: str, org: Org = None, json: Json = False) -> None:
    """Show a container."""
    _show(connect(org).containers.get(name), json)


def _show(container: "ContainerInfo", json: bool) -> None:
    fields = {
        "Name": container.name,
        "Cluster": container.cluster,
        "State": container.state,
        "Image": container.image,
        "Dataset": container.mounted,
        "Host": container.host,
    }
    show(container, fields, json=json)
