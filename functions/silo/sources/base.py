"""What a source must do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from silo.store.parts import Entry, Piece


@dataclass(frozen=True)
class Listing:
    runs: list[list[Entry]]
    """Each run is sorted, and no key of another run falls inside it."""
    cursor: str | None
    """Where to go on from, or None at the end."""


class Source(Protocol):
    """Faults that will pass are raised as `Unavailable`. Any other `SiloError` fails the import."""

    def list(self, cursor: str | None) -> Listing:
        """The next few thousand entries."""

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        """The bytes of each piece, in order, of the content that was listed and no other."""
