"""Results go to stdout, messages and progress to stderr. Users' text stays text in both."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from silo.model.text import printable

if TYPE_CHECKING:
    from datetime import datetime

T = TypeVar("T")
_COLOURS = {
    "stored": "green",
    "available": "green",
    "failed": "red",
    "silent": "red",
    "cancelled": "yellow",
    "evicted": "yellow",
}


def say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """In ASCII, which any locale can print and in which no name can drive the terminal."""
    import json

    import msgspec

    print(msgspec.json.format(json.dumps(msgspec.json.decode(msgspec.json.encode(value)))))


def show(value: object, fields: Mapping[str, object], *, json: bool) -> None:
    """One record: `value` as JSON, or those of `fields` that are set."""
    if json:
        print_json(value)
        return
    width = max(map(len, fields))
    for label, text in fields.items():
        if text not in (None, ""):
            print(f"{label:<{width}}  {printable(str(text))}")


def show_table(
    items: Iterable[T], columns: Mapping[str, Callable[[T], object]], *, json: bool, empty: str
) -> None:
    """Columns are never cut, so ids can be copied and lines can be searched."""
    listed = list(items)
    if json:
        print_json(listed)
    elif not listed:
        say(empty)
    else:
        _print_rows(list(columns), [[_text(get(i)) for get in columns.values()] for i in listed])


def when(moment: "datetime | None") -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M") if moment else "never"


def _text(value: Any) -> str:
    return "" if value is None else printable(str(value))


def _print_rows(header: list[str], rows: list[list[str]]) -> None:
    import typer
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = [
            typer.style(cell, fg=_COLOURS.get(cell), bold=row is header)
            + " " * (width - cell_len(cell))
            for cell, width in zip(row, widths, strict=True)
        ]
        typer.echo("  ".join(cells).rstrip())
