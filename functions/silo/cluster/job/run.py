"""One node's part in a run: hold the versions, record them, run the command, record its end."""

import os
import re
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from msgspec.structs import replace

from silo.cluster.cache.holds import user_name
from silo.cluster.cache.root import Root
from silo.cluster.cache.supply import Supply
from silo.cluster.job.launch import ARTIFACTS, Launch
from silo.cluster.job.mount import DATA, Job, execute, hidden_in, is_covered
from silo.cluster.job.rendezvous import Node, this_node
from silo.cluster.job.runs import (
    CHECKPOINT,
    HEARTBEAT,
    LOG,
    Input,
    NodeRecord,
    RunFolder,
    RunRecord,
    run_folder,
)
from silo.cluster.job.signals import SHELL_TRAPS, Forwarder
from silo.cluster.job.stage import input_of, staged_for
from silo.cluster.process import this_process
from silo.cluster.results.models import MODEL
from silo.cluster.ticker import every
from silo.model.base import now
from silo.model.errors import Conflict
from silo.model.results import ResultInfo
from silo.model.text import examples

RESULT = "/silo-result"
"""Where the job finds its folder, if a mount hides the real place."""


@dataclass(frozen=True)
class Ready:
    root: Root
    launch: Launch
    node: Node
    folder: RunFolder
    record: RunRecord
    trees: dict[str, Path]


@dataclass(frozen=True)
class Ended:
    id: str
    exit_code: int
    folder: str
    command: str
    datasets: list[Input]
    result: ResultInfo | None = None
    """Set if this node stored it."""


def prepare(supply: Supply, launch: Launch, holds: ExitStack) -> Ready:
    """Waits for the datasets, which stay held for as long as `holds` is open."""
    root, node = supply.root, this_node()
    supply.join_cluster()
    folder = _folder(root, launch, node)
    id, record = folder.path.name, folder.record()
    purpose = f"run {id}"
    if record is None:
        staged = staged_for(root, launch)
        fixed = {each.written: each.ref for each in staged.inputs} if staged else {}
        if fixed:
            supply.say("Using the versions that `silo stage` fixed.")
        refs = [fixed.get(w.written) or supply.resolve(w.written) for w in launch.datasets]
        caches = [supply.hold(ref, purpose, holds) for ref in refs]
        record = RunRecord(
            id=id,
            experiment=launch.experiment,
            user=user_name(),
            cluster=root.bound().name,
            org=supply.org,
            launch_file=_path(launch),
            command=launch.shell,
            nodes=node.count,
            inputs=list(map(input_of, launch.datasets, caches)),
            created_at=now(),
        )
    record = folder.create(record)
    if not (node.is_named or _of(record, launch)):  # Another run took the folder meanwhile.
        return prepare(supply, launch, holds)
    if {(each.written, each.mount) for each in record.inputs} != set(launch.datasets):
        began = examples([each.written for each in record.inputs]) or "no datasets"
        raise Conflict(f"The run {id} began with {began}. Set SILO_RUN_ID to a new name.")
    trees = {each.mount: supply.hold(each.ref, purpose, holds).data for each in record.inputs}
    return Ready(root, launch, node, folder, record, trees)


def perform(ready: Ready, mount: bool = True, stdout: IO[str] | None = None) -> Ended:
    """The node's record gets its exit code however the command ends, short of our own death."""
    folder, rank, shell = ready.folder, ready.node.rank, ready.launch.shell
    last = folder.node(rank)
    attempt = NodeRecord(
        rank=rank,
        attempt=last.attempt + 1 if last else 1,
        host=os.uname().nodename,
        process=this_process(),
        command=shell,
        started_at=now(),
    )
    code, forwarders = 1, list[Forwarder]()
    folder.write_node(attempt)
    try:
        with _job(ready, mount, stdout) as job, every(HEARTBEAT, lambda: folder.show_life(rank)):
            code = execute(job, forwarders.append)
    finally:
        names = tuple(signal.Signals(n).name for each in forwarders for n in each.received)
        folder.write_node(replace(attempt, ended_at=now(), exit_code=code, signals=names))
    return Ended(ready.record.id, code, str(folder.path), shell, ready.record.inputs)


def _folder(root: Root, launch: Launch, node: Node) -> RunFolder:
    """One Slurm step may start several runs, which must not write over each other's models."""
    own = run_folder(root, node.run)
    if node.is_named:
        return own
    if node.requeued_job:  # Its step may have another number now.
        earlier = map(RunFolder, own.path.parent.glob(f"{node.requeued_job}*"))
        if same := [(r.created_at, r.id) for f in earlier if (r := f.record()) and _of(r, launch)]:
            return own if node.run in (id for _, id in same) else run_folder(root, max(same)[1])

    def is_open(folder: RunFolder) -> bool:
        record, last = folder.record(), folder.node(node.rank)
        has_finished = last and last.exit_code == 0 and not last.signals
        return not record or (_of(record, launch) and not has_finished)

    later = (run_folder(root, f"{node.run}.{number}") for number in count(2))
    return next(filter(is_open, chain([own], later)))


def _of(record: RunRecord, launch: Launch) -> bool:
    return record.launch_file == _path(launch)


def _path(launch: Launch) -> str:
    return os.fsencode(launch.path).decode(errors="replace")


@contextmanager
def _job(ready: Ready, mount: bool, stdout: IO[str] | None) -> Iterator[Job]:
    trees, real = ready.trees, ready.folder.path
    mount = mount and bool(trees)
    moved = mount and is_covered(real, trees)
    result = Path(RESULT) if moved else real
    output = _output(ready, result / CHECKPOINT, lambda path: mount and is_covered(path, trees))
    with ExitStack() as stack:
        base = "" if mount or not trees else stack.enter_context(_linked(trees))
        variables = ready.node.variables | {
            "SILO_RUN_ID": ready.record.id,
            "DATA_DIR": str(trees[DATA]) if base and DATA in trees else base + DATA,
            "ARTIFACT_DIR": base + (ARTIFACTS if DATA in trees else DATA),
            "RESULT_DIR": str(result),
            "LOG_DIR": str(result / LOG),
            "OUTPUT_PATH": str(output),
            "CHECKPOINT_ARTIFACT_PATH": str(output),
            "LOSSY_ARTIFACT_PATH": str(result / LOG),
            "CRUD_ARTIFACT_PATH": str(result / MODEL),
        }
        # Older files mean the node's rank by it. Libraries would take it for each process's.
        if re.search(r"\$\{?RANK\b", ready.launch.shell):
            variables["RANK"] = os.environ.get("RANK") or str(ready.node.rank)
        yield Job(
            ["bash", "-c", SHELL_TRAPS + ready.launch.shell],
            variables,
            trees if mount else None,
            {RESULT: real} if moved else {},
            hidden_in(ready.root),
            is_shell=True,
            stdout=stdout,
        )


def _output(ready: Ready, checkpoints: Path, is_hidden: Callable[[Path], bool]) -> Path:
    """An older file's `output_path` gets a link, so its outputs are still part of the result."""
    if not ready.launch.output_path:
        return checkpoints
    link = (
        Path(os.path.expandvars(ready.launch.output_path), ready.record.id).expanduser().absolute()
    )
    real = ready.folder.path / CHECKPOINT
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(real)
    except FileExistsError:
        if link.resolve() != real.resolve():
            raise Conflict(f"{link} is there already. Move it, or change `output_path`.") from None
    return checkpoints if is_hidden(link.parent) or is_hidden(real) else link


@contextmanager
def _linked(trees: Mapping[str, Path]) -> Iterator[str]:
    """Without mounts, the same layout in links."""
    with TemporaryDirectory(prefix="silo-") as base:
        for place, tree in trees.items():
            link = Path(base + place)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(tree)
        yield base
