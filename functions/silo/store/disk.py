"""What differs between disks and systems."""

import ctypes
import os
import sys
import tempfile
import unicodedata
from collections.abc import Callable
from pathlib import Path

from silo.model.errors import Conflict

_libc = ctypes.CDLL(None, use_errno=True)
_SYNC_FILE_RANGE_WRITE = 2


def sync(folder: Path) -> None:
    """Makes all that was written durable. One call is far cheaper than an fsync per file."""
    if sys.platform != "linux":
        os.sync()
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _libc.syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)


def start_writeback(descriptor: int, offset: int, length: int) -> None:
    """Lets the disk work during the download instead of in the final sync."""
    if sys.platform == "linux":
        _libc.sync_file_range(
            descriptor, ctypes.c_int64(offset), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE
        )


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
