"""A dataset's folder in the inbox, as it was when its marker was written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from silo.model.errors import Invalid
from silo.model.sources import MARKER
from silo.model.text import examples
from silo.sources.base import Listing
from silo.sources.bucket import Bucket
from silo.sources.pages import modified_ms
from silo.store.parts import Piece


@dataclass(frozen=True)
class Delivery:
    bucket: Bucket
    marked_ms: int

    def list(self, cursor: str | None, landmarks: Sequence[str] = ()) -> Listing:
        listing = self.bucket.list(cursor, landmarks)
        runs = [[entry for entry in run if entry.key != MARKER] for run in listing.runs]
        if late := [e.key for run in runs for e in run if modified_ms(e) > self.marked_ms]:
            raise Invalid(
                f"{examples(late)} came after {MARKER}, so the delivery may be incomplete. "
                f"Write {MARKER} again when every file is there."
            )
        return replace(listing, runs=runs)

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        return self.bucket.read(pieces)
