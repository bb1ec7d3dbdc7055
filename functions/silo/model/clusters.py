"""Clusters, and the caches that are wanted on them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from silo.model.base import Record
from silo.model.datasets import Access

CacheState = Literal["queued", "downloading", "available", "failed", "evicted"]
FILLING: frozenset[CacheState] = frozenset({"queued", "downloading"})
WANTED: frozenset[CacheState] = FILLING | {"available"}


class Cluster(Record, kw_only=True, frozen=True):
    KEY = ("{id}", "cluster")

    id: str
    org: str
    name: str
    token: str | None
    """The token's hash, or None once it is revoked."""
    seen_at: int | None = None
    bytes_free: int | None = None


class Cache(Record, kw_only=True, frozen=True):
    KEY = ("{cluster}", "cache#{dataset}#{version}")

    cluster: str
    dataset: str
    version: str
    org: str
    """The organisation that asked for it."""
    state: CacheState = "queued"
    requested_at: int
    progressed_at: int
    bytes_lacking: int | None = None
    """Set by dispatch. Until then the agent is not told of the cache."""
    bytes_done: int = 0
    bytes_fetched: int = 0
    error: str | None = None


@dataclass(frozen=True)
class ClusterInfo:
    id: str
    name: str
    state: Literal["new", "live", "silent", "revoked"]
    seen_at: datetime | None
    bytes_free: int | None
    token: str | None = None
    """Shown once, when it is made."""


@dataclass(frozen=True)
class CacheInfo:
    dataset: str
    """The dataset's id."""
    name: str
    org: str
    access: Access
    version: int
    version_id: str
    manifest: str | None
    cluster: str
    """The cluster's name."""
    cluster_id: str
    state: CacheState
    files: int
    bytes: int
    bytes_done: int
    bytes_lacking: int | None
    """How much the cluster has to fetch, once that is known."""
    bytes_fetched: int
    error: str | None

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class Orders:
    """The reply to a heartbeat."""

    cluster: ClusterInfo
    wanted: list[CacheInfo]
    next_in: int
    """Seconds until the next heartbeat."""
