"""What has happened in an organisation."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class ActivityInfo:
    id: str
    at: datetime
    type: str
    """As on the event bus, such as `Import Started` or `Cache Available`."""
    by: str | None
    """An email address. Null for what the service or a cluster did by itself."""
    subject: str
    """What it happened to, such as `images@3 on gpu-east`."""
    detail: dict[str, str | int | None]
