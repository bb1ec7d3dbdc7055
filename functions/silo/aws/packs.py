"""A dataset's packs, as the service itself reads them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from silo.aws.bucket import Folder
from silo.store.reader import Span, Stream


@dataclass(frozen=True)
class StoredPacks:
    folder: Folder
    gap: int = 1 << 20

    def expect(self, spans: Sequence[Span]) -> None:
        """The function's role is all the access that it needs."""

    def open(self, span: Span) -> AbstractContextManager[Stream]:
        return self.folder.open(span.pack, span.start, span.end)
