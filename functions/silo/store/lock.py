"""Keeps a second writer out of a user's folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from silo.model.errors import Conflict


@contextmanager
def alone_in(path: Path, refusal: str) -> Iterator[None]:
    """`path` is a folder, or a file that exists only to be locked."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(refusal) from None
        except OSError:
            pass  # Network filesystems are often mounted without locks.
        yield
    finally:
        os.close(descriptor)
