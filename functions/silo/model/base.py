"""What every record and every list has in common."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")
MINUTE, HOUR, DAY = 60, 3600, 86400


def now() -> int:
    return int(time.time())


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Record(Struct, kw_only=True, frozen=True):
    """An item of the table. KEY holds the templates of its partition and sort keys."""

    KEY: ClassVar[tuple[str, str]]

    due: int | None = None
    """While work on this record is outstanding: when the sweep should look at it."""
    expires: int | None = None
    """When the record stops existing."""


class Name(Record, kw_only=True, frozen=True):
    """Makes a name unique within a scope, and lists the scope in order of name."""

    KEY = ("names#{scope}#{noun}", "{name}")
    EVERYWHERE: ClassVar[str] = "*"

    scope: str
    noun: str
    name: str
    id: str


class Event(Record, kw_only=True, frozen=True):
    """A state change. It is written with the change itself, and is `due` until it is published."""

    KEY = ("events#{org}", "{id}")

    org: str
    id: str
    type: str
    at: int
    by: str | None
    detail: dict[str, str | int | None]


@dataclass(frozen=True)
class Page(Generic[T]):
    """Part of a list. Pass `next` as `after` to get what follows."""

    items: list[T]
    next: str | None = None
