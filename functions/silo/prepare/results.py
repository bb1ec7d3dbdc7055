"""What pieces of work made, and how that decides the work that follows."""

from collections.abc import Iterable, Iterator
from math import ceil

from msgspec import Struct, field

from silo.prepare.input.units import Plan, Unit
from silo.prepare.output.shuffle import Mix
from silo.prepare.tally import Tally


class Part(Struct, array_like=True):
    """A file that was written: of output, or a spill that is still to be shuffled."""

    path: str
    samples: int
    held_bytes: int = 0


class FolderResult(Struct):
    """What was added to one output folder, whose samples all have one `length`."""

    length: int
    tally: Tally = field(default_factory=Tally)
    parts: list[Part] = []


Result = dict[str, FolderResult]


def paths(result: Result) -> list[str]:
    return [part.path for made in result.values() for part in made.parts]


def combined(results: Iterable[Result]) -> Result:
    total: Result = {}
    for result in results:
        for folder, made in result.items():
            into = total.setdefault(folder, FolderResult(made.length))
            into.tally.add(made.tally)
            into.parts += made.parts
    return total


def within_limit(
    units: Iterable[Unit], results: Iterable[Result], limit: int | None
) -> Iterator[tuple[Unit, Result, int | None]]:
    """Ends at `token_limit`. The unit that crosses it must run again, with the room given."""
    for unit, result in zip(units, results, strict=True):
        used = sum(made.length * part.samples for made in result.values() for part in made.parts)
        if limit is not None and used >= limit:
            yield unit, result, limit if used > limit else None
            return
        limit = limit and limit - used
        yield unit, result, None


def mixes(spilled: Result, plan: Plan) -> list[Mix]:
    """The second round of work, once every unit has written its spills."""
    work = []
    for folder, made in spilled.items():
        count = ceil(sum(part.held_bytes for part in made.parts) / plan.units[0].held_bytes)
        spills = [(part.path, part.samples) for part in made.parts]
        work += [Mix(folder, made.length, index, count, spills) for index in range(count)]
    return work
