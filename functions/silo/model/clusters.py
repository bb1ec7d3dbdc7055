"""Clusters, and the caches that are wanted on them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from silo.model.base import Record
from silo.model.datasets import Access, VersionState
from silo.model.messages import Message

CacheState = Literal["queued", "downloading", "available", "failed", "evicted"]
ClusterState = Literal["new", "live", "silent", "revoked"]
FILLING: frozenset[CacheState] = frozenset({"queued", "downloading"})
WANTED: frozenset[CacheState] = FILLING | {"available"}


class Cluster(Record, kw_only=True, frozen=True):
    KEY = ("{id}", "cluster")

    id: str
    org: str
    name: str
    token: str | None
    """The token's hash, or None once it is revoked."""
    revoked_token: str | None = None
    """The hash of the revoked token, whose holder may still ask what to delete."""
    removed: bool = False
    org_name: str = ""
    guests: tuple[str, ...] = ()
    """The other organisations that an operator has shared it with."""
    shared: bool = False
    """Stays true after the last guest has left, since its people may still have accounts."""
    groups: dict[str, str] = {}  # noqa: RUF012
    """Unix groups, by organisation."""
    shares: int = 0
    """Counts changes to the sharing, so that none is lost."""

    max_bytes: int | None = None
    max_inodes: int | None = None
    bandwidth: int | None = None
    results_root: str | None = None

    seen_at: int | None = None
    has_agent: bool = False
    """False for a cluster that has only ever run `silo pull`."""
    root: str | None = None
    bytes_free: int | None = None
    bytes_used: int | None = None
    inodes_used: int | None = None
    bytes_fetched: int = 0

    def serves(self, org: str) -> bool:
        return not self.removed and (org == self.org or org in self.guests)


class Cache(Record, kw_only=True, frozen=True):
    KEY = ("{cluster}", "cache#{dataset}#{version}")

    cluster: str
    dataset: str
    version: str
    number: int = 0
    org: str
    """The organisation that asked for it: the dataset's own, if that one ever did."""
    state: CacheState = "queued"
    requested_at: int
    progressed_at: int
    bytes_lacking: int | None = None
    """Set by dispatch. Until then the agent is not told of the cache."""
    bytes_done: int = 0
    bytes_fetched: int = 0
    error: str | None = None
    pinned_by: tuple[str, ...] = ()
    withdrawn: bool = False
    """It is `evicted`, and the cluster has yet to say that the files are gone."""


class Follow(Record, kw_only=True, frozen=True):
    """Asks for each new version of a dataset on a cluster."""

    KEY = ("follows#{dataset}", "{org}#{cluster}")

    dataset: str
    org: str
    cluster: str


@dataclass(frozen=True)
class ClusterInfo:
    id: str
    name: str
    org: str
    """The organisation that runs it."""
    shared: bool
    group: str | None
    """The Unix group of the organisation that is asking."""
    state: ClusterState
    seen_at: datetime | None
    root: str | None
    bytes_free: int | None
    bytes_used: int | None
    inodes_used: int | None
    bytes_fetched: int
    max_bytes: int | None
    max_inodes: int | None
    bandwidth: int | None
    """Bytes a second."""
    results_root: str | None
    """None is the folder `results` in the cache root."""
    token: str | None = None
    """Shown once, when it is made."""


@dataclass(frozen=True)
class CacheInfo:
    dataset: str
    """The dataset's id."""
    name: str
    org: str
    org_id: str
    access: Access
    version: int
    version_id: str
    manifest: str | None
    cluster: str
    """The cluster's name."""
    cluster_id: str
    cluster_state: ClusterState
    """Unless this is `live`, `state` is only what the cluster last said."""
    state: CacheState
    files: int
    bytes: int
    bytes_done: int
    bytes_lacking: int | None
    """How much the cluster has to fetch, once that is known."""
    bytes_fetched: int
    error: str | None
    pinned: bool
    path: str | None
    """Its folder on the cluster, while it is available."""
    restricted: bool
    """Whether only the members of `group` may read it on disk."""
    group: str | None

    @property
    def ref(self) -> str:
        return f"{self.dataset}@{self.version}"

    @property
    def standing(self) -> str:
        return f"The cache of {self.label} is {self.state}. {self.error or ''}".strip()

    @property
    def no_agent(self) -> str:
        return f"No agent is running on {self.cluster}. This waits until `silo agent` does."

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class Places:
    """Everywhere that a version is."""

    dataset: str
    name: str
    org: str
    version: int
    state: VersionState
    silo: str | None
    """The folder of its dataset's packs and manifests. Only its own organisation is told."""
    manifest: str | None
    caches: list[CacheInfo]


@dataclass(frozen=True)
class Transfer:
    """What asking for a version on a cluster would cost."""

    cluster: str
    cluster_id: str
    bytes: int
    exact: bool
    """False where `bytes` is the most that it could be."""
    refusal: str | None
    """Why the request would fail."""


@dataclass(frozen=True)
class Withdrawal:
    dataset: str
    version: int
    version_id: str


@dataclass(frozen=True)
class Orders:
    """The reply to a heartbeat."""

    cluster: ClusterInfo
    wanted: list[CacheInfo]
    withdrawn: list[Withdrawal]
    """What to delete. Being absent from `wanted` deletes nothing."""
    next_in: int
    """Seconds until the next heartbeat."""


class FanOut(Message, frozen=True):
    """A version has ended. The bus sends this, for the clusters that follow or await it."""

    QUEUE = "dispatch"

    version: str
    dataset: str
