"""Where a version's files come from, as it is recorded. Secrets are kept apart, in `Keys`."""

from msgspec import Struct

from silo.model.messages import CheckUpload
from silo.model.origin import Origin
from silo.model.prepared import PreparedSource


class BucketSource(Origin, kw_only=True, frozen=True, tag="bucket"):
    endpoint: str | None
    """None is AWS."""
    region: str
    bucket: str
    prefix: str
    """Empty, or ending in a slash."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def location(self) -> str:
        url = f"s3://{self.bucket}/{self.prefix}"
        return f"{url} at {self.endpoint}" if self.endpoint else url


class UploadSource(Origin, kw_only=True, frozen=True, tag="upload"):
    WORK = CheckUpload

    fingerprint: str
    """Of the folder's listing. An upload resumes only while that is the same."""

    def planner(self, version: str) -> None:
        return None


ListedSource = BucketSource
"""Those that the service lists and reads itself."""
SourceSpec = ListedSource | UploadSource | PreparedSource


class Keys(Struct, kw_only=True, frozen=True, omit_defaults=True):
    access_key_id: str | None = None
    secret_access_key: str | None = None
    session_token: str | None = None
    hub_token: str | None = None

    def __repr__(self) -> str:
        return "Keys(...)"
