"""A version's files as people name and see them."""

from silo.model.datasets import FileInfo
from silo.model.errors import NotFound
from silo.store.chunks import Chunk


def typed_path(text: str) -> str:
    """`./a/b/` and `/a/b` are `a/b`. The root is empty."""
    return "/".join(segment for segment in text.split("/") if segment not in ("", "."))


def describe(chunk: Chunk) -> FileInfo:
    return FileInfo(chunk.path, chunk.kind, chunk.size, chunk.target or None)


def no_such_path(path: str) -> NotFound:
    return NotFound(f"This version has no file or folder {path!r}. See `silo dataset ls`.")
