"""What differs between disks and systems."""

import ctypes
import os
import sys
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from silo.model.errors import Conflict

_libc = ctypes.CDLL(None, use_errno=True)
WRITEBACK_BYTES = 8 << 20


@contextmanager
def opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(folder: Path) -> None:
    """Makes all that was written durable. One call is far cheaper than an fsync per file."""
    with synced(folder):
        pass


@contextmanager
def synced(folder: Path) -> Iterator[None]:
    """Syncs at the end. That raises any failed write since the start, whoever saw it first."""
    with opened(folder) as descriptor:
        yield
        if sys.platform != "linux":
            os.sync()
        elif _libc.syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))


def write_behind(descriptor: int, end: int) -> None:
    """Starts the disk on the bytes before `end`, and frees the memory of those that it has done.

    So the final sync finds little to do, and a fill does not push jobs' files out of memory.
    """
    if sys.platform == "linux":
        start = max(0, end - WRITEBACK_BYTES)
        os.posix_fadvise(descriptor, start, end - start, os.POSIX_FADV_DONTNEED)


def name_guard(folder: Path) -> Callable[[str], None]:
    """A check that raises at the second of two paths that this disk would take for one."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".silo-", suffix="-\u00e9") as probe:
        folds_case = os.path.exists(probe.name[:-1] + "\u00c9")
        folds_form = os.path.exists(probe.name[:-1] + "e\u0301")
    if not (folds_case or folds_form):
        return lambda path: None
    seen: dict[str, str] = {}

    def guard(path: str) -> None:
        path = path.rstrip("/")
        while path:
            folded = unicodedata.normalize("NFD", path) if folds_form else path
            first = seen.setdefault(folded.casefold() if folds_case else folded, path)
            if first != path:
                raise Conflict(
                    f"This disk takes {first!r} and {path!r} for one name. "
                    "Use a disk that tells them apart, or rename one at the source."
                )
            path = path.rpartition("/")[0]

    return guard


def write_atomically(path: Path, data: bytes, mode: int) -> None:
    """Readers see the old file or the new one, and never a wider mode."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
    os.replace(draft, path)
