"""A run's folder, and the record that its nodes keep there.

RESULTS/USER/batchworkdir/RUN/model/, checkpoint/, log/    what the job writes
RESULTS/USER/batchworkdir/RUN/record/run.json              written once, by the first node
RESULTS/USER/batchworkdir/RUN/record/node-RANK.json        each node's latest attempt
RESULTS/USER/batchworkdir/RUN/record/.*                    notes on pushing, which stay here
"""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from silo.cluster.cache.root import FORMAT, Root, read_json
from silo.cluster.process import is_dead, user_name
from silo.model.base import MINUTE, now
from silo.model.errors import Forbidden, SiloError
from silo.store.disk import write_atomically

RUNS = "batchworkdir"
MODEL, CHECKPOINT, LOG, RECORD = "model", "checkpoint", "log", "record"
HEARTBEAT_SECONDS = 30
SILENCE_SECONDS = 5 * MINUTE
"""A node that shows no life for this long is missing."""


class Input(Struct, kw_only=True, frozen=True):
    written: str
    """As the launch file has it."""
    mount: str
    dataset: str
    name: str
    org: str
    version: int
    version_id: str
    manifest: str

    @property
    def ref(self) -> str:
        return f"{self.dataset}@{self.version}"


class RunRecord(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    id: str
    experiment: str
    user: str
    cluster: str
    org: str | None = None
    """If the run named one."""
    launch_file: str
    command: str
    nodes: int
    inputs: list[Input]
    created_at: int


class NodeRecord(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    rank: int
    attempt: int
    """Counts from 1. A requeued run comes back with the next."""
    host: str
    process: str
    command: str
    started_at: int
    ended_at: int | None = None
    exit_code: int | None = None
    signals: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def record(self) -> RunRecord | None:
        return read_json(self.path / RECORD / "run.json", RunRecord)

    def create(self, record: RunRecord) -> RunRecord:
        """Returns the record of whichever node came first."""
        for name in (MODEL, CHECKPOINT, LOG, RECORD):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        draft = self.path / RECORD / f".{os.urandom(8).hex()}"
        write_atomically(draft, _encoded(record), 0o644)
        try:
            with suppress(FileExistsError):
                os.link(draft, draft.with_name("run.json"))
        finally:
            draft.unlink()
        return self.record() or record

    def node(self, rank: int) -> NodeRecord | None:
        return read_json(self._node_file(rank), NodeRecord)

    def nodes(self) -> list[NodeRecord]:
        """Those that have started, by rank."""
        found = (read_json(path, NodeRecord) for path in (self.path / RECORD).glob("node-*.json"))
        return sorted(filter(None, found), key=lambda node: node.rank)

    def current_nodes(self) -> list[NodeRecord]:
        """After a requeue, those that have come back. One that missed an attempt counts fewer."""
        nodes = self.nodes()
        attempt = max((node.attempt for node in nodes), default=0)
        begun = min((node.started_at for node in nodes if node.attempt == attempt), default=0)
        return [n for n in nodes if n.attempt == attempt or (n.ended_at or n.started_at) > begun]

    def running(self, silence: int = SILENCE_SECONDS) -> list[int]:
        """The ranks of those that have not ended, and have shown life within `silence` seconds."""
        return [
            node.rank
            for node in self.nodes()
            if node.ended_at is None
            and not is_dead(node.process)
            and now() - self._node_file(node.rank).stat().st_mtime < silence
        ]

    def show_life(self, rank: int) -> None:
        os.utime(self._node_file(rank))

    def write_node(self, node: NodeRecord) -> None:
        write_atomically(self._node_file(node.rank), _encoded(node), 0o644)

    def _node_file(self, rank: int) -> Path:
        return self.path / RECORD / f"node-{rank}.json"


def own_folder(root: Root) -> Path:
    """This user's place in the results root. It starts closed to everyone else."""
    folder = root.results() / user_name()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SiloError(
            f"Cannot make {folder}: {error.strerror}. Have it made for you, or have the results "
            "root changed with `silo cluster set --results-root`."
        ) from error
    others_may_make_it = folder.parent.stat().st_mode & (stat.S_IWOTH | stat.S_ISVTX)
    if others_may_make_it and folder.lstat().st_uid not in (os.geteuid(), 0):
        raise Forbidden(f"{folder} belongs to someone else. Ask the cluster's owner to move it.")
    return folder


def run_folder(root: Root, id: str) -> RunFolder:
    return RunFolder(own_folder(root) / RUNS / id)


def own_runs(root: Root) -> list[RunFolder]:
    records = (own_folder(root) / RUNS).glob(f"[!.]*/{RECORD}/run.json")
    return [RunFolder(record.parent.parent) for record in sorted(records)]


def _encoded(record: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
