"""Progress on stderr: bars on a terminal, and one line for each change of state elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from silo.cli.output import say
from silo.model.text import printable

Update = Callable[[str, str, int, int | None], None]
"""Takes what is moving, its state, and the bytes done out of how many."""
BAR_CELLS = 56
"""What the state, bar and figures need of a line. A name is cut to leave them that."""


@contextmanager
def progress() -> Iterator[Update]:
    with _bars() if sys.stderr.isatty() else _lines() as update:
        yield update


@contextmanager
def _lines() -> Iterator[Update]:
    states: dict[str, str] = {}

    def update(name: str, state: str, done: int, total: int | None) -> None:
        if states.get(name) != state:
            states[name] = state
            say(f"{name}: {state}")

    yield update


@contextmanager
def _bars() -> Iterator[Update]:
    from rich import progress as bars
    from rich.console import Console
    from rich.text import Text

    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
    ) as display:

        def update(name: str, state: str, done: int, total: int | None) -> None:
            shown = Text(printable(name))
            shown.truncate(max(12, display.console.width - BAR_CELLS), overflow="ellipsis")
            label = f"{shown}: {printable(state)}"
            if name not in tasks:
                tasks[name] = display.add_task(label, total=None)
            display.update(tasks[name], description=label, completed=done, total=total or None)

        yield update
