"""A chunk is up to 1 MiB of one file. Manifests list chunks; packs hold their bytes."""

from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Literal

from blake3 import blake3
from msgspec import Meta, Struct

CHUNK_BYTES = 1 << 20

Kind = Literal["file", "exec", "dir", "link"]
Place = tuple[str, int]
Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


def digest(data: bytes | bytearray | memoryview) -> str:
    return blake3(data).hexdigest()  # type: ignore[arg-type, unused-ignore]


class Chunk(Struct, array_like=True, omit_defaults=True, gc=False):
    """One line of a manifest. Empty files, folders and links have one line and no bytes."""

    path: str
    kind: Kind
    size: Count
    """Of the whole file."""
    offset: Count = 0
    hash: str = ""
    pack: str = ""
    position: Count = 0
    stored: Count = 0
    """Bytes in the pack. Fewer than `length` means zstd."""
    stamp: str = ""
    """The source's name for this content, such as an ETag. An equal stamp spares a read."""
    target: str = ""
    """Where a link points."""
    key: str = ""
    """The file's name at the source, where that could not be its path."""

    @property
    def length(self) -> int:
        return min(CHUNK_BYTES, self.size - self.offset)

    @property
    def mode(self) -> int:
        """Before any mask."""
        return 0o777 if self.kind == "exec" else 0o666

    @property
    def identity(self) -> str:
        """What the chunk is, wherever it is stored and whatever it came from."""
        return f"{self.path}\0{self.kind}\0{self.size}\0{self.hash}\0{self.target}\0"


place: Callable[[Chunk], Place] = attrgetter("path", "offset")
"""The order of a manifest."""
