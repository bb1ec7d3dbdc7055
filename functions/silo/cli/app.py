"""The command tree, and the options that commands share."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

if TYPE_CHECKING:
    from silo.client import Silo

app = Typer(
    help="Gets a dataset from wherever it lives to /data on any GPU cluster, verified.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_GROUPS = {
    "admin": "Set up and check a deployment.",
    "cache": "Put datasets on clusters.",
    "cluster": "Register and watch clusters.",
    "container": "Development containers with a dataset at /data.",
    "dataset": "Import, inspect and share datasets.",
    "local": "Run the whole service on this machine.",
    "locate": "Find where data is.",
    "member": "Manage an organisation's members.",
    "org": "Create, list and choose organisations.",
    "results": "Get trained models back.",
    "token": "Manage your API tokens.",
}


@cache
def group(name: str) -> Typer:
    commands = Typer(help=_GROUPS[name], no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(commands, name=name)
    return commands


def connect(org: str | None = None) -> "Silo":
    from silo.client import Silo

    return Silo(org=org)


Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Org = Annotated[str | None, Option("--org", envvar="SILO_ORG", help="The organisation to act in.")]
Wait = Annotated[bool, Option("--wait", help="Show progress until it ends; exit 1 if it fails.")]
Root = Annotated[str | None, Option("--root", envvar="SILO_ROOT", help="The cache root.")]
DatasetRef = Annotated[
    str, Argument(metavar="DATASET", help="An id, NAME or ORG/NAME, with an optional @VERSION.")
]
Globs = Annotated[list[str] | None, Option(metavar="GLOB", help="Of whole paths; may be repeated.")]
ReplaceSource = Annotated[
    bool, Option("--replace-source", help="Let an existing name take a different source.")
]
