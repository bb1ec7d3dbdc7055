"""What every kind of source says of itself."""

from typing import ClassVar

from msgspec import Struct

from silo.model.messages import Copy, Message, Plan


class Origin(Struct, kw_only=True, frozen=True, tag_field="kind"):
    WORK: ClassVar[type[Copy]] = Copy
    """The message that gets one of its parts done."""
    RANGE_BYTES: ClassVar[int] = 2 << 20
    """How much of a large file to ask for at once. Little keeps reading and storing in step."""

    @property
    def location(self) -> str:
        """For people to read. Two sources are the same one when their locations are equal."""
        return str(self.__struct_config__.tag)

    def planner(self, version: str) -> Message | None:
        """The message that moves an unfinished plan on, unless a client does that."""
        return Plan(version)
