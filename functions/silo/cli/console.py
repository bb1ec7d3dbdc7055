"""`silo console` and `silo activity`."""

import sys
from itertools import islice
from typing import Annotated

from typer import Option, launch

from silo.cli.options import Json, Org, connect
from silo.cli.output import print_json, say, show_table, when


def console(
    open: Annotated[bool, Option("--open", help="Open it in a browser too.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Print a one-time link that signs you in to the console."""
    url = connect(org).tokens.console_link()
    if json:
        print_json({"url": url})
    else:
        print(url)
    if sys.stdout.isatty():
        say("It works once, within 15 minutes.")
    if open:
        launch(url)


def activity(
    limit: Annotated[int, Option("--limit", "-n", min=1, help="How many to show.")] = 50,
    org: Org = None,
    json: Json = False,
) -> None:
    """Show who imported, cached, shared or deleted what, newest first."""
    show_table(
        islice(connect(org).activity.list(), limit),
        {
            "WHEN": lambda a: when(a.at),
            "WHO": lambda a: a.by or "Silo",
            "WHAT": lambda a: a.type,
            "SUBJECT": lambda a: a.subject,
        },
        json=json,
        empty="Nothing has happened yet.",
    )
