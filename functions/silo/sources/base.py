"""What a source must do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from silo.store.parts import Entry, Piece


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Listing:
    runs: Sequence[Sequence[Entry]]
    """Each run is sorted, and keys of other runs seldom fall inside it."""
    cursor: str | None
    """Where to go on from, or None at the end."""
    archived: frozenset[str] = frozenset()
    """Keys whose storage class says that they must be restored before they can be read."""


class Source(Protocol):
    """Faults that will pass are raised as `Unavailable`. Any other `SiloError` fails the import."""

    def list(self, cursor: str | None, landmarks: Sequence[str] = ()) -> Listing:
        """The next few thousand entries. `landmarks` are keys that once cut it into even ranges."""

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        """The bytes of each piece, in order, of the content that was listed and no other."""
