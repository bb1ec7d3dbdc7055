"""A node joins its run. The first to come fixes the versions, and every node holds them."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from silo.cluster.cache.root import Root
from silo.cluster.cache.supply import Supply
from silo.cluster.job.launch import Launch
from silo.cluster.job.rendezvous import Node, this_node
from silo.cluster.job.stage import Staged, hold_inputs, staged_for
from silo.cluster.process import user_name
from silo.cluster.results.folder import RunFolder, RunRecord, run_folder
from silo.model.base import now
from silo.model.errors import Conflict
from silo.model.text import examples


@dataclass(frozen=True)
class Joined:
    root: Root
    launch: Launch
    node: Node
    folder: RunFolder
    record: RunRecord
    trees: dict[str, Path]
    """Each dataset's files, by where they go."""
    is_staged: bool


def join_run(supply: Supply, launch: Launch, holds: ExitStack) -> Joined:
    """Waits for the datasets, which stay held for as long as `holds` is open."""
    root, node = supply.root, this_node()
    supply.join_cluster()
    folder, staged = _choose_folder(root, launch, node), staged_for(root, launch)
    id = folder.path.name
    record = folder.create(folder.record() or _new_record(supply, launch, node, id, staged, holds))
    if not node.is_named and record.launch_file != launch.file:
        return join_run(supply, launch, holds)  # Another run took the folder meanwhile.
    if {(each.written, each.mount) for each in record.inputs} != set(launch.datasets):
        began = examples([each.written for each in record.inputs]) or "no datasets"
        raise Conflict(f"The run {id} began with {began}. Set SILO_RUN_ID to a new name.")
    trees = {each.mount: supply.hold(each.ref, f"run {id}", holds).data for each in record.inputs}
    return Joined(root, launch, node, folder, record, trees, is_staged=staged is not None)


def _new_record(
    supply: Supply, launch: Launch, node: Node, id: str, staged: Staged | None, holds: ExitStack
) -> RunRecord:
    fixed = {each.written: each.ref for each in staged.inputs} if staged else {}
    if fixed:
        supply.say("Using the versions that `silo stage` fixed.")
    inputs = hold_inputs(supply, launch, fixed, f"run {id}", holds)
    return RunRecord(
        id=id,
        experiment=launch.experiment,
        user=user_name(),
        cluster=supply.root.bound().name,
        org=supply.org,
        launch_file=launch.file,
        command=launch.shell,
        nodes=node.count,
        inputs=inputs,
        created_at=now(),
    )


def _choose_folder(root: Root, launch: Launch, node: Node) -> RunFolder:
    """One Slurm step may start several runs, which must not write over each other's models."""
    own = run_folder(root, node.run)
    if node.is_named:
        return own
    # A requeued job's step may have another number now.
    if node.requeued_job and (earlier := _runs_of(launch, own.path.parent, node.requeued_job)):
        return own if node.run in earlier else run_folder(root, earlier[-1])
    later = (run_folder(root, f"{node.run}.{number}") for number in count(2))
    return next(folder for folder in chain([own], later) if _is_open(folder, launch, node))


def _runs_of(launch: Launch, runs: Path, prefix: str) -> list[str]:
    """The ids that begin with `prefix`, the oldest first."""
    records = (RunFolder(path).record() for path in runs.glob(f"{prefix}*"))
    found = [record for record in records if record and record.launch_file == launch.file]
    return [record.id for record in sorted(found, key=lambda each: (each.created_at, each.id))]


def _is_open(folder: RunFolder, launch: Launch, node: Node) -> bool:
    """Whether it is unused, or holds a run of this file that this node has yet to finish."""
    record, last = folder.record(), folder.node(node.rank)
    has_finished = last and last.exit_code == 0 and not last.signals
    return not record or (record.launch_file == launch.file and not has_finished)
