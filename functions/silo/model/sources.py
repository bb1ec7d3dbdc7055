"""Where a version's files come from, as it is recorded. Secrets are kept apart, in `Keys`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec import Struct

from silo.model.base import Record
from silo.model.globs import selector
from silo.model.messages import CheckUpload, Message
from silo.model.origin import Origin
from silo.model.prepared import PreparedSource

MARKER = "_READY"


class ListedOrigin(Origin, kw_only=True, frozen=True):
    prefix: str = ""
    """Empty, or ending in a slash."""
    only: str = ""
    """The name of the one file in that folder that is wanted, if the rest are not."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    """The exclusions that are objects' keys. A bucket may have a folder of that name too."""

    def selector(self) -> Callable[[str], bool]:
        return selector(self.include, self.exclude, self.exact)


class BucketSource(ListedOrigin, kw_only=True, frozen=True, tag="bucket"):
    endpoint: str | None
    """None is AWS."""
    region: str
    bucket: str
    role_arn: str | None = None
    requester_pays: bool = False
    virtual_host: bool = False
    """The endpoint wants the bucket in its host name."""
    parallel: bool = True
    """Whether to list several ranges of keys at once."""

    @property
    def location(self) -> str:
        url = f"s3://{self.bucket}/{self.prefix}{self.only}"
        return f"{url} at {self.endpoint}" if self.endpoint else url


class HubSource(ListedOrigin, kw_only=True, frozen=True, tag="hub"):
    RANGE_BYTES = 8 << 20  # Each range counts against the rate limit.

    repo_type: Literal["dataset", "model"]
    repo: str
    revision: str
    commit: str = ""

    @property
    def note(self) -> str:
        return f"This is commit {self.commit} of {self.repo}."

    @property
    def page(self) -> str:
        """The repository's path on the Hub."""
        return f"datasets/{self.repo}" if self.repo_type == "dataset" else self.repo

    @property
    def location(self) -> str:
        # Without the revision, so that another commit is the next version of the same source.
        return f"hf://{self.page}/{self.prefix}{self.only}".removesuffix("/")


class InboxSource(ListedOrigin, kw_only=True, frozen=True, tag="inbox"):
    marked_ms: int = 0
    """When the marker was written."""

    @property
    def location(self) -> str:
        return "the inbox"


class UploadSource(Origin, kw_only=True, frozen=True, tag="upload"):
    WORK = CheckUpload

    fingerprint: str
    """Of the folder's listing. An upload resumes only while that is the same."""

    def planner(self, version: str) -> None:
        return None


ListedSource = BucketSource | HubSource | InboxSource
"""Those that the service lists and reads itself."""
SourceSpec = ListedSource | UploadSource | PreparedSource


class Keys(Struct, kw_only=True, frozen=True, omit_defaults=True):
    access_key_id: str | None = None
    secret_access_key: str | None = None
    session_token: str | None = None
    hub_token: str | None = None

    def __repr__(self) -> str:
        return "Keys(...)"


class Pause(Record, kw_only=True, frozen=True):
    """Until it expires, no worker troubles the version's source."""

    KEY = ("work#{version}", "pause")

    version: str


class Mismatches(Record, kw_only=True, frozen=True):
    """How often the file that a part checks has not matched its published hash."""

    KEY = ("work#{version}", "mismatches#{part}")

    version: str
    part: int
    count: int


class Inbox(Record, kw_only=True, frozen=True):
    KEY = ("{org}", "inbox#{name}")

    org: str
    name: str
    user: str
    token: str
    """Who last asked for its keys, and with which token. Deliveries are theirs."""
    replace_source: bool
    marked_ms: int = 0
    """When the last marker that has been dealt with was written."""


class Ready(Message, frozen=True):
    """A marker was written. EventBridge makes this message out of S3's event."""

    QUEUE = "plan"

    key: str

    @property
    def subject(self) -> str:
        """The organisation, since a key may be no fit name for a queue's group."""
        return self.key.partition("/")[0]


@dataclass(frozen=True)
class InboxKeys:
    url: str
    endpoint: str | None
    region: str
    access_key_id: str
    secret_access_key: str
    session_token: str
    expires_at: datetime


@dataclass(frozen=True)
class Trust:
    """What a role must trust before an organisation can import through it."""

    principal: str
    external_id: str
    policy: dict[str, object]
