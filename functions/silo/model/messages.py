"""What travels on the queues. A message only names work; the table says whether it is wanted."""

from typing import ClassVar

import msgspec


class Message(msgspec.Struct, frozen=True, tag=True):
    QUEUE: ClassVar[str]

    @property
    def subject(self) -> str:
        """What the work is about: the first field. Queues are fair between subjects."""
        return str(msgspec.structs.astuple(self)[0])


class Plan(Message, frozen=True):
    QUEUE = "plan"

    version: str


class Seal(Message, frozen=True):
    QUEUE = "plan"

    version: str


class Copy(Message, frozen=True):
    QUEUE = "copy"

    version: str
    part: int
    page: str
    """The hash of the plan page that holds the part's work."""
    index: int
    """Its place in that page."""


class CheckUpload(Copy, frozen=True):
    pass


class Prepare(Copy, frozen=True):
    QUEUE = "prepare"


class Dispatch(Message, frozen=True):
    QUEUE = "dispatch"

    version: str
    dataset: str
    cluster: str
