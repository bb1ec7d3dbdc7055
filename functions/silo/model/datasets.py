"""Datasets, their versions, and the work that makes a version."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from silo.model.base import DAY, Record
from silo.model.sources import SourceSpec

Access = Literal["private", "public"]
Noun = Literal["dataset", "result"]
Change = Literal["added", "changed", "removed"]
VersionState = Literal["validating", "importing", "stored", "failed", "cancelled"]
IN_PROGRESS: frozenset[VersionState] = frozenset({"validating", "importing"})

MAX_BYTES = 10 * 10**12
MAX_FILES = 10 * 10**6
UNDO_SECONDS = 7 * DAY
"""How long what was deleted can be restored, and what failed can be retried."""


@dataclass(frozen=True)
class FileType:
    suffix: str
    """Such as `.jpg`, or `other`."""
    files: int
    bytes: int


@dataclass(frozen=True)
class Changes:
    """Counts of files, against version `since`."""

    since: int
    added: int
    changed: int
    removed: int
    bytes_lacking: int | None = None
    """What a cluster that holds `since` must fetch."""


@dataclass(frozen=True)
class Summary:
    types: list[FileType]
    """The largest first."""
    changes: Changes | None = None


class Dataset(Record, kw_only=True, frozen=True):
    """It is `due` when its packs should be collected."""

    KEY = ("{id}", "dataset")

    id: str
    org: str
    org_name: str
    name: str
    noun: Noun = "dataset"
    """Results have names of their own, so they are not listed with datasets."""
    access: Access = "private"
    created_by: str
    last_number: int
    latest: str
    """The id of the newest version that is not deleted, whatever its state."""
    stored: str | None = None
    """The id of the newest stored version."""
    writer: str | None = None
    """What alone may add or remove packs now: the version in progress, or a collector."""
    retryable: str | None = None
    """The id of the one unfinished version whose parts are kept."""
    revision: int = 0
    """Counts changes to the dataset and its versions, so that none acts on a stale view."""
    epoch: int = 0
    """Counts reports of damage. Chunks stored before the last one are never reused."""
    deleted_at: int | None = None

    @property
    def collecting(self) -> bool:
        return (self.writer or "").startswith("gc-")


class Version(Record, kw_only=True, frozen=True):
    KEY = ("{id}", "version")

    id: str
    dataset: str
    org: str
    number: int
    state: VersionState = "validating"
    source: SourceSpec
    keys: str | None = None
    """The source's keys, encrypted. Erased when the import ends."""
    attempt: int = 0
    """Counts retries. A worker of an earlier attempt can record nothing."""
    epoch: int = 0
    """The dataset's, when this version's chunks were stored."""
    base: str | None = None
    """The id of the stored version whose chunks this one may reuse."""
    quota_bytes: int
    created_by: str
    created_at: int
    progressed_at: int
    error: str | None = None
    notes: tuple[str, ...] = ()

    cursor: str | None = None
    pages: int = 0
    planned: bool = False
    parts: int = 0
    parts_done: int = 0

    files: int = 0
    bytes: int = 0
    bytes_done: int = 0
    bytes_copied: int = 0

    manifest: str | None = None
    content: str | None = None
    bytes_stored: int = 0
    summary: Summary | None = None
    damaged: bool = False
    deleted_at: int | None = None
    unchanged: bool = False
    """The source held just what `base` does. This record only tells that to whoever waits."""


class VersionNumber(Record, kw_only=True, frozen=True):
    KEY = ("{dataset}", "number#{number:09}")

    dataset: str
    number: int
    id: str


class PlanPage(Record, kw_only=True, frozen=True):
    """Names the work of parts `first` to `first + count - 1`. Written once."""

    KEY = ("work#{version}", "page#{first:09}")

    version: str
    first: int
    count: int
    hash: str


class Part(Record, kw_only=True, frozen=True):
    """Marks a part done, and names the manifest part of the worker that finished first."""

    KEY = ("work#{version}", "part#{number:09}")

    version: str
    number: int
    hash: str | None
    """None if the part came to no files."""
    path: str = ""
    offset: int = 0


@dataclass(frozen=True)
class DatasetInfo:
    """A dataset at one of its versions."""

    id: str
    name: str
    org: str
    access: Access
    version: int
    version_id: str
    state: VersionState
    files: int
    bytes: int
    bytes_done: int
    bytes_copied: int
    """Read from the source for this version."""
    bytes_stored: int
    """After compression: what a first fill transfers."""
    created_at: datetime
    source: str | None = None
    manifest: str | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    unchanged: bool = False
    """An import found nothing new, so this is the version that was there already."""
    newer: VersionState | None = None
    """The state of a later version that is not stored."""
    summary: Summary | None = None
    damaged: bool = False
    """`verify` found damage that has not been mended."""
    restorable_until: datetime | None = None
    """Set if it is deleted."""

    @property
    def ref(self) -> str:
        return f"{self.id}@{self.version}"

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class FileInfo:
    path: str
    """A folder's ends in a slash."""
    kind: Literal["file", "exec", "dir", "link"]
    bytes: int
    """0 for a folder."""
    target: str | None = None
    """Where a link points."""


@dataclass(frozen=True)
class FileChange:
    path: str
    change: Change
    bytes_before: int | None
    bytes_after: int | None


@dataclass(frozen=True)
class ManifestLinks:
    urls: dict[str, str]
    """A signed URL for the index and for each shard, by hash."""
    exact: bool
    """Whether links to packs open only bytes that this version's manifest lists."""
