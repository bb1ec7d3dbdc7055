"""Development containers."""

from dataclasses import dataclass
from typing import Literal

from silo.model.base import Record, now

ContainerState = Literal["stopped", "running", "stopping"]
LEASE_SECONDS = 60
"""A container that its machine has not spoken for in this long has stopped."""


class Container(Record, kw_only=True, frozen=True):
    KEY = ("containers#{org}", "{name}")

    org: str
    name: str
    id: str
    cluster: str
    image: str | None = None
    version: str | None = None
    """The id of the version at /data."""
    created_by: str
    session: str | None = None
    """Names one start, so that an earlier one cannot speak for it."""
    host: str | None = None
    alive_until: int = 0
    stopping: bool = False

    @property
    def state(self) -> ContainerState:
        if self.alive_until <= now():
            return "stopped"
        return "stopping" if self.stopping else "running"


@dataclass(frozen=True)
class ContainerInfo:
    id: str
    name: str
    cluster: str
    cluster_id: str
    image: str | None
    state: ContainerState
    host: str | None
    """Where it is running."""
    dataset: str | None
    """The id of the dataset at /data."""
    dataset_name: str | None
    version: int | None
    created_by: str

    @property
    def mounted(self) -> str | None:
        return self.dataset and f"{self.dataset_name}@{self.version}"


@dataclass(frozen=True)
class Renewal:
    stop: bool
