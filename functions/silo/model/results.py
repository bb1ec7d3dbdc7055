"""Results. Each is a dataset with the noun `result`, and gets a version whenever its run ends."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from silo.model.base import Record
from silo.model.errors import Conflict
from silo.model.messages import Message

ResultState = Literal["uploading", "checking", "stored", "failed"]
MAX_COMMAND = 4000
"""The whole of a longer one is in the result's record/run.json."""
MAX_ZIP_BYTES = 20 * 10**9
MAX_ZIP_FILES = 500_000
"""What one worker can zip well within its time. The CLI has no limit."""


@dataclass(frozen=True)
class UsedDataset:
    id: str
    name: str
    org: str
    version: int
    mount: str

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


class Run(Record, kw_only=True, frozen=True):
    """What made one version of a result, as the client told it."""

    KEY = ("{id}", "run")

    id: str
    """The version's."""
    run: str
    experiment: str
    user: str
    pushed_by: str
    cluster: str | None
    command: str | None
    exit_code: int | None
    nodes: int
    missing_nodes: list[int]
    datasets: list[UsedDataset]
    started_at: int | None
    ended_at: int | None


class Order(Record, kw_only=True, frozen=True):
    """Fixes a result's place in lists, however often it is pushed."""

    KEY = ("{result}", "order")

    result: str
    at: int


class Listing(Record, kw_only=True, frozen=True):
    """Puts a result on one list: that of all, or of a user, an experiment or a dataset."""

    KEY = ("results#{org}#{topic}", "{at:012}#{result}")

    org: str
    topic: str
    at: int
    result: str


class Zip(Record, kw_only=True, frozen=True):
    """It expires unless work on it goes on, and the next request then starts afresh."""

    KEY = ("{version}", "zip#{key}")

    version: str
    key: str
    """The hash of `only`."""
    only: str
    name: str
    state: Literal["queued", "building", "ready", "failed"] = "queued"
    error: str = ""
    status: int = 0


class BuildZip(Message, frozen=True):
    QUEUE = "copy"

    version: str
    key: str


@dataclass(frozen=True)
class ResultInfo:
    """A result at one of its versions."""

    id: str
    """Unlike `run`, this is unique. It also works wherever a dataset's id does."""
    run: str
    experiment: str
    user: str
    """The account on the cluster."""
    pushed_by: str
    cluster: str | None
    command: str | None
    exit_code: int | None
    """That of the first node to fail. Null if none failed but some are missing."""
    nodes: int
    missing_nodes: list[int]
    """The ranks of those that never reported their end."""
    datasets: list[UsedDataset]
    started_at: datetime | None
    ended_at: datetime | None
    state: ResultState
    newer: ResultState | None
    """The state of a later push that is not stored."""
    version: int
    version_id: str
    manifest: str | None
    files: int
    bytes: int
    pushed_at: datetime
    error: str | None
    notes: list[str]

    @property
    def ref(self) -> str:
        return f"{self.id}@{self.version}"

    @property
    def zip_name(self) -> str:
        experiment = re.sub(r"[^\w.-]+", "-", self.experiment).strip(".-")
        short = experiment.encode()[:120].decode(errors="ignore")
        return f"{short or 'run'}-{self.run}-result.zip"

    def check_stored(self) -> None:
        if self.state != "stored":
            raise Conflict(
                f"The result of {self.run} is not stored: {self.error or f'it is {self.state}.'} "
                "If no push is under way, run `silo results push` where it ran."
            )
