"""What is run on a cluster: `silo agent`, `pull`, `path` and `exec`."""

from typing import Annotated

from typer import Argument, Exit, Option

from silo.cli.app import DatasetRef, Json, Org, Root, app, connect
from silo.cli.output import print_json, say
from silo.cli.progress import progress

NoMount = Annotated[
    bool, Option("--no-mount", help="Give the job the dataset's folder in DATA_DIR instead.")
]


@app.command()
def agent(root: Root = None) -> None:
    """Keep this cluster's caches filled. Needs SILO_URL and SILO_CLUSTER_TOKEN."""
    import logging
    import signal
    import threading

    from silo.cluster.cache import root as roots
    from silo.cluster.cache.agent import run_agent
    from silo.cluster.cache.keeper import Keeper

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    keeper, stop = Keeper(roots.Root.at(root)), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    say(f"Serving {keeper.root.path} for {keeper.service.api.url}.")
    run_agent(keeper, stop)


@app.command()
def pull(dataset: DatasetRef, root: Root = None, org: Org = None, json: Json = False) -> None:
    """Cache a dataset here, now, without an agent. Needs your login and SILO_CLUSTER_TOKEN."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.supply import Supply

    with progress() as update:
        _, pulled = Supply(roots.Root.at(root), org, say, update).pull(connect(org), dataset)
    print_json(pulled) if json else print(pulled.path)


@app.command()
def path(dataset: DatasetRef, root: Root = None, org: Org = None, json: Json = False) -> None:
    """Print a cached dataset's folder. Needs no network."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.holds import touch

    cached = roots.Root.at(root).find(dataset, org)
    touch(cached)
    found = {
        "path": str(cached.data),
        "dataset": cached.label.dataset,
        "version": cached.label.version,
    }
    print_json(found) if json else print(cached.data)


@app.command("exec")
def execute(
    dataset: DatasetRef,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    no_mount: NoMount = False,
    root: Root = None,
    org: Org = None,
) -> None:
    """Run a command with a cached dataset at /data. Needs no network."""
    from silo.cluster.cache import root as roots
    from silo.cluster.job.mount import run_held

    here = roots.Root.at(root)
    raise Exit(run_held(here, here.find(dataset, org), command, mount=not no_mount))
