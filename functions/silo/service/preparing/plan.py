"""Leads a preparation through its rounds of work: units, then mixes, then the report.

The planner keeps no state. Each time a round ends it starts again from the top, finds the results
of the rounds that are done, and queues the first that is not.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import msgspec

from silo.aws.cloud import Cloud
from silo.model.datasets import Version
from silo.model.errors import Invalid
from silo.model.prepared import LINEAGE_PATH, Lineage, PlanPreparation, PreparedSource, SampleText
from silo.model.text import examples, plural, size
from silo.prepare import report
from silo.prepare.engine import Engine
from silo.prepare.input import units
from silo.prepare.preview import first_samples
from silo.prepare.results import Result, combined, mixes, within_limit
from silo.service.catalog import datasets
from silo.service.ingest import versions
from silo.service.preparing.engine import engine_for, time_limit
from silo.service.preparing.tasks import Count, Run, Shuffle, Store, Task, estimate, result_name
from silo.store.chunks import digest
from silo.store.flow import ahead, batched

MAX_SCANNED_BYTES = 8 * 10**9
MAX_SHUFFLED_BYTES = 500 * 10**9
COUNTED_AT_ONCE = 256
PAGE_PIECES = 2000
READERS = 16
SHOWN_SAMPLES = 3
SHOWN_CHARS = 20_000
_QUEUING, _WAITING = "queuing", "waiting"


class _Later(Exception):
    """The planner has nothing to do until more parts are done."""


def plan(cloud: Cloud, message: PlanPreparation) -> None:
    version = versions.in_progress(cloud, message.version)
    if version is None or version.planned:
        return
    if version.cursor != _WAITING or version.parts_done == version.parts:
        with suppress(_Later), time_limit():
            _lead(cloud, version, engine_for(cloud, version))


def _lead(cloud: Cloud, version: Version, engine: Engine) -> None:
    config, rounds = engine.config, _Rounds(cloud, version)
    inputs = units.plan(engine.source.files(), config)
    _check_size(inputs, shuffled=config.shuffle)
    # Doing this first also finds a faulty config before it fails on a thousand workers.
    samples, _ = first_samples(engine, inputs, SHOWN_SAMPLES)
    runs = [Run(unit) for unit in inputs.units]
    if config.token_limit:
        waves = batched(map(Count, inputs.units), COUNTED_AT_ONCE)
        counted = (result for wave in waves for result in rounds.results(wave))
        limited = within_limit(inputs.units, counted, config.token_limit)
        runs = [Run(unit, room) for unit, _, room in limited]
    result = combined(rounds.results(runs))
    report.check(engine, result)
    if config.shuffle:
        result = combined([result, *rounds.results(_shuffles(cloud, version, result, inputs))])
    rounds.finish(*_report(cloud, version, engine, inputs, result, samples))


class _Rounds:
    def __init__(self, cloud: Cloud, version: Version) -> None:
        self._cloud, self._version = cloud, version
        self._next_part = 0

    def results(self, tasks: Sequence[Task]) -> Iterator[Result]:
        parts = range(self._next_part, self._next_part + len(tasks))
        self._next_part = parts.stop
        if self._version.parts < parts.stop:
            pages = [*_pages(tasks[self._version.parts - parts.start :])]
            for page in pages:
                self._add(page, _WAITING if page is pages[-1] else _QUEUING)
            raise _Later
        get = self._cloud.work(self._version.id).get
        with ThreadPoolExecutor(READERS) as pool:
            for data in ahead(pool, get, map(result_name, parts), 4 * READERS):
                yield msgspec.json.decode(data, type=Result)

    def finish(self, files: dict[str, bytes], notes: list[str]) -> None:
        self._add([Store(files)], None, notes)

    def _add(self, page: list[Task], cursor: str | None, notes: Sequence[str] = ()) -> None:
        total = sum(map(estimate, page))
        after = versions.add_page(
            self._cloud, self._version, page, files=0, bytes=total, cursor=cursor, notes=notes
        )
        if after is None:
            raise _Later
        self._version = after


def _pages(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """Each worker reads the whole of its page, so pages stay small."""
    page: list[Task] = []
    pieces = 0
    for task in tasks:
        if pieces >= PAGE_PIECES:
            yield page
            page, pieces = [], 0
        page.append(task)
        pieces += len(task.unit.pieces) if isinstance(task, Count | Run) else 1
    yield page


def _check_size(inputs: units.Plan, *, shuffled: bool) -> None:
    huge = {
        piece.path
        for unit in inputs.units
        for piece in unit.pieces
        if piece.size > MAX_SCANNED_BYTES and not piece.format.seekable
    }
    if huge:
        raise Invalid(
            f"The service reads compressed, CSV and JSON files of up to {size(MAX_SCANNED_BYTES)}, "
            f"unlike {examples(sorted(huge))}. Split them, or use `silo prepare`."
        )
    if shuffled and sum(unit.size for unit in inputs.units) > MAX_SHUFFLED_BYTES:
        raise Invalid(
            f"The service shuffles up to {size(MAX_SHUFFLED_BYTES)} of input. "
            "Turn shuffle off, narrow it with --include, or use `silo prepare`."
        )


def _shuffles(cloud: Cloud, version: Version, spilled: Result, inputs: units.Plan) -> list[Task]:
    tasks: list[Task] = []
    for mix in mixes(spilled, inputs):
        if not mix.index:  # The first of its folder.
            spills = msgspec.json.encode(mix.spills)
            name = digest(spills)
            cloud.work(version.id).put(name, spills)
        tasks.append(Shuffle(msgspec.structs.replace(mix, spills=[]), name))
    return tasks


def _report(
    cloud: Cloud,
    version: Version,
    engine: Engine,
    inputs: units.Plan,
    result: Result,
    samples: list[SampleText],
) -> tuple[dict[str, bytes], list[str]]:
    """The files that describe the output, and notes for whoever asked for it."""
    source, config = version.source, engine.config
    assert isinstance(source, PreparedSource)
    _, parent = datasets.find_version(cloud, version.org, source.parent)
    label = f"{source.parent_name}@{parent.number}"
    origin = {"tokenizer": source.tokenizer, "dataset": label, "version_id": parent.id}
    statistics = report.statistics(engine, inputs, result)
    files = report.documents(engine, result, statistics, origin)
    lineage = Lineage(
        parent=label,
        parent_version_id=parent.id,
        tokenizer=config.huggingface_tokenizer or config.custom_tokenizer or "",
        tokenizer_hash=source.tokenizer,
        config=config.essence(),
        statistics=statistics,
        samples=[*map(_fit_to_keep, samples)],
    )
    made = (
        f"{plural(statistics['n_examples'], 'sample')} came of "
        f"{plural(statistics['processed_files'], 'record')} in {label}."
    )
    return files | {LINEAGE_PATH: msgspec.json.encode(lineage)}, [made, *report.remarks(statistics)]


def _fit_to_keep(sample: SampleText) -> SampleText:
    """Text that was dropped from the samples must not come back beside them."""
    stretches, room = [], SHOWN_CHARS
    for stretch in sample.stretches:
        text = plural(len(stretch.text), "character") if stretch.kind == "dropped" else stretch.text
        stretches.append(replace(stretch, text=text if len(text) < room else text[:room] + "…"))
        room -= len(text)
        if room <= 0:
            break
    return replace(sample, stretches=stretches)
