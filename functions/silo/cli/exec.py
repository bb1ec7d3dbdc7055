"""`silo exec` and `silo path`, which use a cache without the network."""

from typing import Annotated

from typer import Argument, Exit

from silo.cli.options import DatasetRef, Json, Org, Root
from silo.cli.output import print_json
from silo.cli.roots import NoMount, open_root


def path(dataset: DatasetRef, root: Root = None, org: Org = None, json: Json = False) -> None:
    """Print a cached dataset's folder. Needs no network."""
    from silo.cluster.cache.holds import touch

    cached = open_root(root).find(dataset, org)
    touch(cached)
    found = {
        "path": str(cached.data),
        "dataset": cached.label.dataset,
        "version": cached.label.version,
    }
    print_json(found) if json else print(cached.data)


def execute(
    dataset: DatasetRef,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    no_mount: NoMount = False,
    root: Root = None,
    org: Org = None,
) -> None:
    """Run a command with a cached dataset at /data. Needs no network."""
    from silo.cluster.job.mount import run_held

    here = open_root(root)
    raise Exit(run_held(here, here.find(dataset, org), command, mount=not no_mount))
