"""What the commands that run on a cluster share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from silo.cli.output import say
from silo.cli.progress import progress

if TYPE_CHECKING:
    from silo.cluster.cache.root import Root
    from silo.cluster.cache.supply import Supply

NoMount = Annotated[
    bool, Option("--no-mount", help="Give the job the dataset's folder in DATA_DIR instead.")
]


def open_root(path: str | None) -> "Root":
    from silo.cluster.cache.root import Root

    return Root.at(path)


@contextmanager
def supplying(root: str | None, org: str | None, offline: bool = False) -> Iterator["Supply"]:
    """Shows the progress of whatever has to be fetched."""
    from silo.cluster.cache.supply import Supply

    with progress() as update:
        yield Supply(open_root(root), org, say, update, offline)
