"""Being signed in to the console."""

from dataclasses import dataclass
from datetime import datetime

from silo.model.base import Record


class Pass(Record, kw_only=True, frozen=True):
    """A session or a one-time link. It stands for a token, and ends when that is revoked."""

    KEY = ("pass#{hash}", "{kind}")

    hash: str
    kind: str
    user: str
    token: str
    """The token's id."""


@dataclass(frozen=True)
class ConsoleLink:
    path: str
    """Append it to the service's URL. It signs one browser in, once."""
    expires_at: datetime
