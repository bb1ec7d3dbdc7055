"""Gets a run's folder into the silo, and knows which folders have yet to go."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from silo.client import Silo
from silo.cluster.cache.root import FORMAT, read_json
from silo.cluster.cache.supply import Progress
from silo.cluster.process import user_name
from silo.cluster.results.folder import RECORD, RUNS, SILENCE_SECONDS, RunFolder, RunRecord
from silo.cluster.results.probe import Probe
from silo.model.base import now
from silo.model.datasets import IN_PROGRESS, DatasetInfo
from silo.model.errors import Conflict, Invalid, SiloError, Unavailable
from silo.model.globs import selector
from silo.model.results import MAX_COMMAND, ResultInfo
from silo.model.text import plural, printable
from silo.store.disk import write_atomically
from silo.store.folder import LocalFolder

CHECK_SECONDS = 60
"""How long a job's GPUs may wait for the service to check what was sent."""


class Receipt(Struct, kw_only=True, frozen=True):
    """Written once the service has said `stored`."""

    format: int = FORMAT
    ref: str
    org: str
    fingerprint: str
    exclude: Sequence[str]


def push_if_last(
    silo: Silo, folder: RunFolder, record: RunRecord, progress: Progress, probe: Probe | None
) -> ResultInfo:
    """For a node that has just ended. The others of its run are told why they do not push.

    `probe` is one that ran beside the job. If that was never answered, nothing waits now.
    """
    if awaited := _awaited(folder, record):
        raise Conflict(f"{plural(awaited, 'node')} of this run may still write. The last pushes.")
    if (probe and not probe.is_reachable()) or not Probe().is_reachable():
        raise Unavailable(f"{silo.api.url} cannot be reached from here.")
    attempts = sum(node.attempt for node in folder.nodes())
    try:
        (folder.path / RECORD / f".push-{attempts}").mkdir()
    except FileExistsError:
        raise Conflict("Another node is pushing this run.") from None
    return push(silo, folder, progress, patience=CHECK_SECONDS)


def push(
    silo: Silo,
    folder: RunFolder,
    progress: Progress,
    *,
    experiment: str | None = None,
    exclude: Sequence[str] = (),
    patience: float = float("inf"),
) -> ResultInfo:
    """Any folder will do. Returns once it is stored, and resumes if it is called again."""
    if running := folder.running():
        raise Conflict(
            f"{folder.path.name} is still running on {plural(len(running), 'node')}. "
            f"A node that was killed counts as missing after {SILENCE_SECONDS // 60} minutes."
        )
    files, record = files_of(folder, exclude), folder.record()
    if all(entry.key.endswith("/") for entry in files.entries):
        raise Invalid(f"There are no files to push in {folder.path}. Check it, and any globs.")
    run = _about_run(folder, record) if record else _about_folder(folder.path.resolve())
    run["experiment"] = _short(experiment or str(run["experiment"]))
    name = str(run["run"])
    sent = silo.results.push(files, run, lambda n, total: progress(name, "uploading", n, total))
    stored = _await_stored(silo, sent, name, progress, patience)
    if record:
        receipt = Receipt(
            ref=stored.ref, org=stored.org, fingerprint=files.fingerprint, exclude=exclude
        )
        with suppress(OSError):  # The folder may be someone else's, or the disk full.
            write_atomically(receipt_file(folder), msgspec.json.encode(receipt), 0o644)
    return silo.results.get(stored.ref)


def is_pending(folder: RunFolder) -> bool:
    receipt = read_json(receipt_file(folder), Receipt)
    return not receipt or receipt.fingerprint != files_of(folder, receipt.exclude).fingerprint


def files_of(folder: RunFolder, exclude: Sequence[str] = ()) -> LocalFolder:
    """Our own notes on pushing stay behind."""
    wanted = selector((), exclude)
    notes = (f"{RECORD}/.",) if folder.record() else ()
    return LocalFolder(
        folder.path, lambda path: wanted(path) and not path.startswith(notes), outside_links="skip"
    )


def receipt_file(folder: RunFolder) -> Path:
    return folder.path / RECORD / ".stored.json"


def _await_stored(
    silo: Silo, sent: DatasetInfo, name: str, progress: Progress, patience: float
) -> DatasetInfo:
    deadline = time.monotonic() + patience

    def watch(state: DatasetInfo) -> None:
        progress(name, "checking", state.bytes_done, state.bytes)
        if state.state in IN_PROGRESS and time.monotonic() > deadline:
            raise Unavailable("The result is sent, but the service has yet to finish checking it.")

    ended = silo.datasets.wait(sent, watch)
    if ended.state != "stored":
        raise SiloError(f"The result of {name} is not stored. {ended.error or 'It was cancelled.'}")
    return ended


def _awaited(folder: RunFolder, record: RunRecord) -> int:
    """Counts those that are running and, early in an attempt, those that have yet to start."""
    current = folder.current_nodes()
    is_early = now() - max(node.started_at for node in current) < SILENCE_SECONDS
    yet_to_start = max(0, record.nodes - len(current)) if is_early else 0
    return len(folder.running()) + yet_to_start


def _about_run(folder: RunFolder, record: RunRecord) -> dict[str, object]:
    nodes = folder.nodes()
    ended = [node for node in folder.current_nodes() if node.ended_at is not None]
    ended.sort(key=lambda node: node.ended_at or 0)
    missing = sorted(set(range(record.nodes)) - {node.rank for node in ended})
    failures = (node.exit_code for node in ended if node.exit_code)
    return {
        "run": record.id,
        "origin": f"{record.user} {record.cluster} {record.created_at}",
        "experiment": record.experiment,
        "user": record.user,
        "cluster": record.cluster,
        "command": _short(nodes[0].command if nodes else record.command, MAX_COMMAND),
        "exit_code": next(failures, None if missing else 0),
        "nodes": record.nodes,
        "missing_nodes": missing,
        "datasets": [
            {"id": i.dataset, "name": i.name, "org": i.org, "version": i.version, "mount": i.mount}
            for i in record.inputs
        ],
        "started_at": record.created_at,
        "ended_at": ended[-1].ended_at if ended else None,
    }


def _about_folder(path: Path) -> dict[str, object]:
    """One that no `silo run` made."""
    name = re.sub(r"[^\w.-]+", "-", path.name, flags=re.ASCII).strip(".-")[:100] or "folder"
    return {
        "run": name,
        "origin": printable(os.fspath(path))[-1000:],
        "experiment": "folder",
        "user": printable(path.parents[1].name if path.parent.name == RUNS else "") or user_name(),
    }


def _short(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
