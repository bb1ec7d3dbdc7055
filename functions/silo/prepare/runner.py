"""Runs a whole preparation on this machine's processors."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import tokenizers

from silo.model.errors import Conflict, SiloError
from silo.prepare import report
from silo.prepare.engine import Engine, Result, combined, mixes, rooms
from silo.prepare.input.units import Unit, plan
from silo.prepare.output.shuffle import Mix
from silo.prepare.output.staging import Staging
from silo.store.chunks import digest
from silo.store.flow import ahead

Watch = Callable[[str, int, int], None]
"""Takes the stage, and the bytes done out of how many."""

_tasks: "_Tasks"


def run(
    engine: Engine, origin: dict[str, Any], watch: Watch, note: Callable[[str], None]
) -> report.Statistics:
    config = engine.config
    staging = Staging(Path(config.output_dir).expanduser().resolve())
    files = list(engine.source.files())
    inputs = plan(files, config)
    # A run that lost too many records can be resumed once that is allowed.
    keys = msgspec.structs.replace(config, max_skipped_fraction=1).essence()
    fingerprint = digest(msgspec.json.encode([keys, origin, files], order="sorted"))
    if finished := _finished(staging.output, fingerprint, resume=config.resume_from_checkpoint):
        note("This output is complete already.")
        return finished
    with staging.held():
        if not staging.begin(fingerprint, resume=config.resume_from_checkpoint):
            note("The input or the config has changed since the last run, so this one starts over.")
        tasks, units = _Tasks(engine, staging), inputs.units
        with _workers(tasks, units) as results:
            watched = _watched(results, [unit.size for unit in units], "preparing", watch)
            limited = zip(units, rooms(watched, config.token_limit), strict=False)
            result = combined(
                whole if room is None else tasks.cut(unit, room) for unit, (whole, room) in limited
            )
        report.check(engine, result)
        if config.shuffle:
            work = mixes(result, inputs)
            with _workers(tasks, work) as results:
                sizes = [units[0].held_bytes] * len(work)
                result = combined([result, *_watched(results, sizes, "shuffling", watch)])
        documents = report.documents(engine, inputs, result, origin | {"fingerprint": fingerprint})
        staging.publish({part.path for s in result.values() for part in s.parts}, documents)
    return report.statistics_in(documents[report.NAME])


def _finished(output: Path, fingerprint: str, *, resume: bool) -> report.Statistics | None:
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return None
    with suppress(OSError, ValueError, KeyError):
        document = (output / report.NAME).read_bytes()
        if resume and msgspec.json.decode(document)["origin"]["fingerprint"] == fingerprint:
            return report.statistics_in(document)
    raise Conflict(f"{output} is not empty. Remove it, or choose another folder with --output.")


class _Tasks:
    def __init__(self, engine: Engine, staging: Staging) -> None:
        self.engine, self._staging = engine, staging
        self._first_stop = staging.spills if engine.config.shuffle else staging.files

    def do(self, task: Unit | Mix) -> Result:
        is_unit = isinstance(task, Unit)
        name = f"unit-{task.index}" if is_unit else f"mix-{digest(msgspec.json.encode(task))}"
        if saved := self._staging.recall(name):
            return msgspec.json.decode(saved, type=Result)
        if isinstance(task, Unit):
            return self._kept(name, self._first_stop, self.engine.run(task, self._first_stop))
        files = self._staging.files
        return self._kept(name, files, self.engine.mix(task, self._read_spill, files))

    def cut(self, unit: Unit, room: int) -> Result:
        """Takes the place of the unit's whole result, whose files it overwrites."""
        self._staging.forget(f"unit-{unit.index}")
        result = self.engine.run(unit, self._first_stop, room)
        return self._kept(f"cut-{unit.index}", self._first_stop, result)

    def _kept(self, name: str, root: Path, result: Result) -> Result:
        written = [root / part.path for share in result.values() for part in share.parts]
        self._staging.remember(name, msgspec.json.encode(result), written)
        return result

    def _read_spill(self, path: str, offset: int, length: int) -> bytes:
        with (self._staging.spills / path).open("rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)


@contextmanager
def _workers(tasks: _Tasks, work: Sequence[Unit | Mix]) -> Iterator[Iterator[Result]]:
    """Results in the order of the work. Forked workers inherit the compiled tokenizer."""
    cores = tasks.engine.config.processes or _cores()
    count = min(cores, len(work))
    tokenizers.set_max_threads(cores if count == 1 else 1)
    if count == 1:
        yield map(tasks.do, work)
        return
    gc.freeze()  # Or each worker's collector would touch, and so copy, all that it inherits.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (tasks,))
    others = set(multiprocessing.active_children())
    try:
        yield ahead(pool, _do, work, 8 * count)
    except BrokenProcessPool as error:
        raise SiloError(
            "A worker was killed, perhaps for memory. Lower `processes`, and add --resume."
        ) from error
    finally:
        # A unit can take minutes, and nobody wants what is still running now.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start(tasks: _Tasks) -> None:
    global _tasks
    _tasks = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(task: Unit | Mix) -> Result:
    return _tasks.do(task)


def _watched(
    results: Iterator[Result], sizes: list[int], stage: str, watch: Watch
) -> Iterator[Result]:
    done, total = 0, sum(sizes)
    watch(stage, done, total)
    for size, result in zip(sizes, results, strict=True):
        watch(stage, done := done + size, total)
        yield result
