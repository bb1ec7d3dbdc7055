"""The options that commands share."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm

from silo.model.errors import Invalid
from silo.model.text import printable

if TYPE_CHECKING:
    from silo.client import Silo

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Org = Annotated[str | None, Option("--org", envvar="SILO_ORG", help="The organisation to act in.")]
Wait = Annotated[bool, Option("--wait", help="Show progress until it ends; exit 1 if it fails.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
Root = Annotated[str | None, Option("--root", envvar="SILO_ROOT", help="The cache root.")]
DatasetRef = Annotated[
    str, Argument(metavar="DATASET", help="An id, NAME or ORG/NAME, with an optional @VERSION.")
]
Globs = Annotated[list[str] | None, Option(metavar="GLOB", help="Of whole paths; may be repeated.")]
ReplaceSource = Annotated[
    bool, Option("--replace-source", help="Let an existing name take a different source.")
]


def connect(org: str | None = None) -> "Silo":
    from silo.client import Silo

    return Silo(org=org)


def ask_first(action: str, yes: bool) -> None:
    """Returns only if `action`, such as "delete images@2", is agreed to."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Invalid(f"Pass --yes to {action}.")
    if not confirm(printable(f"Really {action}?"), err=True):
        raise Exit(1)
