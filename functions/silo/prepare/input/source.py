"""What input comes from: a `FolderSource` or a `StoredSource`."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple, Protocol


class File(NamedTuple):
    path: str
    size: int
    stamp: str = ""
    """Changes when the content does."""


class Source(Protocol):
    def files(self) -> Iterable[File]:
        """In order of path."""

    def open(self, path: str) -> BinaryIO:
        """A stream that can seek."""

    def has_image(self, path: str) -> bool: ...

    def describe(self, path: str) -> str:
        """What to call the file in a message."""
