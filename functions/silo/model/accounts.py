"""Organisations, their members and activity, and the secrets that identify people."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from silo.model.base import Record

Role = Literal["owner", "member"]


class User(Record, kw_only=True, frozen=True):
    KEY = ("{id}", "user")

    id: str
    email: str
    operator: bool = False
    vouched_by: str | None = None
    """The user whose invite made this account, or None for an operator's."""


class Org(Record, kw_only=True, frozen=True):
    KEY = ("{id}", "org")

    id: str
    name: str
    owners: int = 1
    quota_bytes: int | None = None
    """Per version. None is the deployment's default."""
    allowed_roles: tuple[str, ...] = ()
    """Roles in the deployment's own account that it may import through."""


class Member(Record, kw_only=True, frozen=True):
    KEY = ("{org}", "member#{email}")

    org: str
    email: str
    role: Role
    user: str | None = None
    """None until the invite is accepted."""
    invite: str | None = None
    """The invite's hash."""
    invited_by: str | None = None


class Invite(Record, kw_only=True, frozen=True):
    KEY = ("invite#{hash}", "invite")

    hash: str
    org: str
    email: str


class Token(Record, kw_only=True, frozen=True):
    KEY = ("{user}", "token#{id}")

    user: str
    id: str
    hash: str
    name: str
    org: str | None
    """Where requests act unless they name an organisation."""
    created_at: int


class Pass(Record, kw_only=True, frozen=True):
    """A session or a one-time link. It stands for a token, and ends when that is revoked."""

    KEY = ("pass#{hash}", "{kind}")

    hash: str
    kind: str
    user: str
    token: str
    """The token's id."""


@dataclass(frozen=True)
class OrgInfo:
    id: str
    name: str
    role: Role


@dataclass(frozen=True)
class Limits:
    org: str
    quota_bytes: int
    """For one version."""
    allowed_roles: list[str]


@dataclass(frozen=True)
class MemberInfo:
    email: str
    role: Role
    state: Literal["active", "invited"]
    invite: str | None = None
    """Shown once, when it is made."""


@dataclass(frozen=True)
class TokenInfo:
    id: str
    name: str
    created_at: datetime
    token: str | None = None
    """Shown once, when it is made."""


@dataclass(frozen=True)
class Identity:
    email: str
    operator: bool
    org: str | None
    """The organisation that this token acts in by default."""
    token: str | None = None


@dataclass(frozen=True)
class ConsoleLink:
    path: str
    """Append it to the service's URL. It signs one browser in, once."""
    expires_at: datetime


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
