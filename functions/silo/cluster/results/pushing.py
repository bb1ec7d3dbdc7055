"""Gets a run's folder into the silo, and knows which folders have yet to go."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from silo.client import Silo
from silo.cluster.cache.holds import user_name
from silo.cluster.cache.root import FORMAT, read_json
from silo.cluster.cache.supply import Progress
from silo.cluster.job.runs import RECORD, SILENCE, NodeRecord, RunFolder, RunRecord
from silo.cluster.job.stage import staged_for
from silo.cluster.results.models import RUNS
from silo.model.base import now
from silo.model.datasets import IN_PROGRESS, DatasetInfo
from silo.model.errors import Conflict, Invalid, SiloError, Unavailable
from silo.model.globs import selector
from silo.model.results import MAX_COMMAND, ResultInfo
from silo.model.text import plural, printable
from silo.store.disk import write_atomically
from silo.store.folder import LocalFolder

if TYPE_CHECKING:
    from silo.cluster.job.run import Ready

PROBE_SECONDS = {"staged": 2, "otherwise": 10}
CHECK_SECONDS = 60
"""How long a job's GPUs may wait for the service to check what was sent."""


class Receipt(Struct, kw_only=True, frozen=True):
    """Written once the service has said `stored`."""

    format: int = FORMAT
    ref: str
    org: str
    fingerprint: str
    exclude: Sequence[str]


def push_after(ready: "Ready", org: str | None, progress: Progress) -> ResultInfo:
    """For a node that has just ended. Only the last one pushes; the others are told why not."""
    folder, nodes = ready.folder, ready.folder.nodes()
    if awaited := _awaited(folder, ready.record.nodes, nodes):
        raise Conflict(f"{plural(awaited, 'node')} of this run may still write. The last pushes.")
    silo = Silo(org=org)
    _probe(silo, PROBE_SECONDS["staged" if staged_for(ready.root, ready.launch) else "otherwise"])
    try:
        (folder.path / RECORD / f".push-{sum(node.attempt for node in nodes)}").mkdir()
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
            f"A node that was killed counts as missing after {SILENCE // 60} minutes."
        )
    files, record = files_of(folder, exclude), folder.record()
    if all(entry.key.endswith("/") for entry in files.entries):
        raise Invalid(f"There are no files to push in {folder.path}. Check it, and any globs.")
    run = _about_run(record, folder.nodes()) if record else _about_folder(folder.path.resolve())
    run["experiment"] = _short(experiment or str(run["experiment"]))
    name = str(run["run"])
    sent = silo.results.push(files, run, lambda n, total: progress(name, "uploading", n, total))
    deadline = time.monotonic() + patience

    def watch(state: DatasetInfo) -> None:
        progress(name, "checking", state.bytes_done, state.bytes)
        if state.state in IN_PROGRESS and time.monotonic() > deadline:
            raise Unavailable("The result is sent, but the service has yet to finish checking it.")

    ended = silo.datasets.wait(sent, watch)
    if ended.state != "stored":
        raise SiloError(f"The result of {name} is not stored. {ended.error or 'It was cancelled.'}")
    if record:
        kept = Receipt(ref=ended.ref, org=ended.org, fingerprint=files.fingerprint, exclude=exclude)
        with suppress(OSError):  # The folder may be someone else's, or the disk full.
            write_atomically(receipt_file(folder), msgspec.json.encode(kept), 0o644)
    return silo.results.get(ended.ref)


def is_pending(folder: RunFolder) -> bool:
    receipt = read_json(receipt_file(folder), Receipt)
    return not receipt or receipt.fingerprint != files_of(folder, receipt.exclude).fingerprint


def files_of(folder: RunFolder, exclude: Sequence[str] = ()) -> LocalFolder:
    wanted, notes = selector((), exclude), (f"{RECORD}/.",) if folder.record() else ()
    return LocalFolder(folder.path, lambda p: wanted(p) and not p.startswith(notes), "skip")


def receipt_file(folder: RunFolder) -> Path:
    return folder.path / RECORD / ".stored.json"


def _awaited(folder: RunFolder, count: int, nodes: list[NodeRecord]) -> int:
    """Counts those that are running and, early in an attempt, those that have yet to start."""
    current = _current(nodes)
    is_early = now() - max(node.started_at for node in current) < SILENCE
    return len(folder.running()) + (max(0, count - len(current)) if is_early else 0)


def _current(nodes: list[NodeRecord]) -> list[NodeRecord]:
    """After a requeue, those that have come back. One that missed an attempt counts fewer."""
    attempt = max((node.attempt for node in nodes), default=0)
    begun = min((node.started_at for node in nodes if node.attempt == attempt), default=0)
    return [n for n in nodes if n.attempt == attempt or (n.ended_at or n.started_at) > begun]


def _probe(silo: Silo, seconds: int) -> None:
    """Compute nodes often drop packets, and the SDK would wait and retry for most of a minute."""
    from urllib3 import Timeout, exceptions

    from silo.client.pools import pool_for

    try:
        pool_for(silo.api.url).request("GET", f"{silo.api.url}/v1/", timeout=Timeout(seconds))
    except exceptions.HTTPError as error:
        raise Unavailable(f"{silo.api.url} cannot be reached from here.") from error


def _about_run(record: RunRecord, nodes: list[NodeRecord]) -> dict[str, object]:
    ended = [node for node in _current(nodes) if node.ended_at is not None]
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
