"""One node runs a launch file's command, with its mounts and variables, and records its end."""

import os
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from msgspec.structs import replace

from silo.cluster.job.joining import Joined
from silo.cluster.job.launch import ARTIFACTS
from silo.cluster.job.mount import DATA, Job, execute, hidden_in, is_covered
from silo.cluster.job.signals import SHELL_TRAPS, Forwarder
from silo.cluster.process import this_process
from silo.cluster.results.folder import CHECKPOINT, HEARTBEAT_SECONDS, LOG, MODEL, Input, NodeRecord
from silo.cluster.ticker import every
from silo.model.base import now
from silo.model.errors import Conflict
from silo.model.results import ResultInfo

RESULT = "/silo-result"
"""Where the job finds its folder, if a mount hides the real place."""


@dataclass(frozen=True)
class Ended:
    id: str
    exit_code: int
    folder: str
    command: str
    datasets: list[Input]
    result: ResultInfo | None = None
    """Set if this node stored it."""


def perform(run: Joined, mount: bool = True, stdout: IO[str] | None = None) -> Ended:
    """The node's record gets its exit code however the command ends, short of our own death."""
    folder, rank, shell = run.folder, run.node.rank, run.launch.shell
    last = folder.node(rank)
    attempt = NodeRecord(
        rank=rank,
        attempt=last.attempt + 1 if last else 1,
        host=os.uname().nodename,
        process=this_process(),
        command=shell,
        started_at=now(),
    )
    code, signals = 1, Forwarder(to_steps=True)
    folder.write_node(attempt)
    try:
        with (
            _job(run, mount, stdout) as job,
            every(HEARTBEAT_SECONDS, lambda: folder.show_life(rank)),
        ):
            code = execute(job, signals)
    finally:
        names = tuple(signal.Signals(number).name for number in signals.received)
        folder.write_node(replace(attempt, ended_at=now(), exit_code=code, signals=names))
    return Ended(run.record.id, code, str(folder.path), shell, run.record.inputs)


@contextmanager
def _job(run: Joined, mount: bool, stdout: IO[str] | None) -> Iterator[Job]:
    mounted = run.trees if mount else {}
    is_moved = is_covered(run.folder.path, mounted)
    variables = _run_variables(run) | _output_variables(run, mounted, is_moved)
    with _data_variables(run.trees, mount) as data_variables:
        yield Job(
            command=["bash", "-c", SHELL_TRAPS + run.launch.shell],
            variables=variables | data_variables,
            trees=mounted,
            writable={RESULT: run.folder.path} if is_moved else {},
            hidden=hidden_in(run.root),
            stdout=stdout,
        )


def _run_variables(run: Joined) -> dict[str, str]:
    variables = run.node.variables | {"SILO_RUN_ID": run.record.id}
    # Older files mean the node's rank by it. Libraries would take it for each process's.
    if re.search(r"\$\{?RANK\b", run.launch.shell):
        variables["RANK"] = os.environ.get("RANK") or str(run.node.rank)
    return variables


def _output_variables(run: Joined, mounted: Mapping[str, Path], is_moved: bool) -> dict[str, str]:
    result = Path(RESULT) if is_moved else run.folder.path
    output = result / CHECKPOINT
    if run.launch.output_path:
        link = _link_checkpoints(run, run.launch.output_path)
        if not (is_moved or is_covered(link.parent, mounted)):
            output = link
    return {
        "RESULT_DIR": str(result),
        "LOG_DIR": str(result / LOG),
        "OUTPUT_PATH": str(output),
        "CHECKPOINT_ARTIFACT_PATH": str(output),
        "LOSSY_ARTIFACT_PATH": str(result / LOG),
        "CRUD_ARTIFACT_PATH": str(result / MODEL),
    }


def _link_checkpoints(run: Joined, output_path: str) -> Path:
    """An older file's `output_path` gets a link, so its outputs are still part of the result."""
    link = Path(os.path.expandvars(output_path), run.record.id).expanduser().absolute()
    checkpoints = run.folder.path / CHECKPOINT
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(checkpoints)
    except FileExistsError:
        if link.resolve() != checkpoints.resolve():
            raise Conflict(f"{link} is there already. Move it, or change `output_path`.") from None
    return link


@contextmanager
def _data_variables(trees: Mapping[str, Path], mount: bool) -> Iterator[dict[str, str]]:
    """Without mounts, a temporary folder has the same layout in links."""
    artifacts = ARTIFACTS if DATA in trees else DATA
    if mount or not trees:
        yield {"DATA_DIR": DATA, "ARTIFACT_DIR": artifacts}
        return
    with TemporaryDirectory(prefix="silo-") as base:
        for place, tree in trees.items():
            link = Path(base + place)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(tree)
        yield {"DATA_DIR": str(trees.get(DATA, base + DATA)), "ARTIFACT_DIR": base + artifacts}
