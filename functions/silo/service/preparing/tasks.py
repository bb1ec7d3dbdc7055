"""The parts of a preparation, as the planner hands them to workers."""

from msgspec import Struct

from silo.prepare.input.units import Unit
from silo.prepare.output.shuffle import Mix


class Count(Struct, tag=True):
    """Runs a unit only to learn how much of `token_limit` it takes."""

    unit: Unit


class Run(Struct, tag=True):
    unit: Unit
    room: int | None = None


class Shuffle(Struct, tag=True):
    mix: Mix
    spills: str
    """The hash of the mix's list of spills, which all the mixes of a folder share."""


class Store(Struct, tag=True):
    files: dict[str, bytes]


Task = Count | Run | Shuffle | Store


def result_name(part: int) -> str:
    return f"result-{part}"


def estimate(task: Task) -> int:
    """Until a part is done, the size of its input stands in for that of its output."""
    return task.unit.size if isinstance(task, Count | Run) else 0
