"""Runs a whole preparation on this machine: units, then mixes, then the report."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from silo.model.errors import Conflict
from silo.prepare import report
from silo.prepare.engine import Engine
from silo.prepare.input.units import Plan, Unit, plan
from silo.prepare.output.shuffle import Mix
from silo.prepare.output.staging import Staging
from silo.prepare.results import Result, combined, mixes, paths, within_limit
from silo.prepare.workers import forked_map
from silo.store.chunks import digest

Watch = Callable[[str, int, int], None]
"""Takes the stage, and the bytes done out of how many."""


def run(
    engine: Engine, origin: report.Origin, watch: Watch, note: Callable[[str], None]
) -> report.Statistics:
    config, resume = engine.config, engine.config.resume_from_checkpoint
    files = list(engine.source.files())
    inputs = plan(files, config)
    # A run that lost too many records can be resumed once that is allowed.
    keys = msgspec.structs.replace(config, max_skipped_fraction=1).essence()
    fingerprint = digest(msgspec.json.encode([keys, origin, files], order="sorted"))
    if finished := _finished(config.output_path, fingerprint, resume=resume):
        note("This output is complete already.")
        return finished
    staging = Staging(config.output_path)
    with staging.held():
        if not staging.begin(fingerprint, resume=resume):
            note("The input or the config has changed since the last run, so this one starts over.")
        rounds = _Rounds(engine, staging, watch)
        result = rounds.prepare(inputs.units)
        report.check(engine, result)
        if config.shuffle:
            result = rounds.shuffle(result, inputs)
        statistics = report.statistics(engine, inputs, result)
        origin = origin | {"fingerprint": fingerprint}
        staging.publish(set(paths(result)), report.documents(engine, result, statistics, origin))
    return statistics


def _finished(output: Path, fingerprint: str, *, resume: bool) -> report.Statistics | None:
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return None
    with suppress(OSError, ValueError, KeyError):
        document = msgspec.json.decode((output / report.NAME).read_bytes())
        if resume and document["origin"]["fingerprint"] == fingerprint:
            return dict(document["post-process"])
    raise Conflict(f"{output} is not empty. Remove it, or choose another folder with --output.")


class _Rounds:
    """Does the work that an earlier run has not done already."""

    def __init__(self, engine: Engine, staging: Staging, watch: Watch) -> None:
        self._engine, self._config = engine, engine.config
        self._staging, self._watch = staging, watch
        self._units_root = staging.spills if engine.config.shuffle else staging.files

    def prepare(self, units: list[Unit]) -> Result:
        with forked_map(self._run, units, self._config.processes) as results:
            watched = self._watched("preparing", results, [unit.size for unit in units])
            return combined(
                whole if room is None else self._cut(unit, room)
                for unit, whole, room in within_limit(units, watched, self._config.token_limit)
            )

    def shuffle(self, spilled: Result, inputs: Plan) -> Result:
        work = mixes(spilled, inputs)
        with forked_map(self._mix, work, self._config.processes) as results:
            sizes = [inputs.units[0].held_bytes] * len(work)
            return combined([spilled, *self._watched("shuffling", results, sizes)])

    def _run(self, unit: Unit) -> Result:
        return self._staging.once(
            f"unit-{unit.index}", self._units_root, partial(self._engine.run, unit)
        )

    def _cut(self, unit: Unit, room: int) -> Result:
        """Takes the place of the unit's whole result, whose files it overwrites."""
        self._staging.forget(f"unit-{unit.index}", f"cut-{unit.index}")
        return self._staging.once(
            f"cut-{unit.index}", self._units_root, partial(self._engine.run, unit, room=room)
        )

    def _mix(self, mix: Mix) -> Result:
        return self._staging.once(
            f"mix-{digest(msgspec.json.encode(mix))}",
            self._staging.files,
            partial(self._engine.mix, mix, self._staging.read_spill),
        )

    def _watched(self, stage: str, results: Iterator[Result], sizes: list[int]) -> Iterator[Result]:
        done, total = 0, sum(sizes)
        self._watch(stage, done, total)
        for size, result in zip(sizes, results, strict=True):
            done += size
            self._watch(stage, done, total)
            yield result
