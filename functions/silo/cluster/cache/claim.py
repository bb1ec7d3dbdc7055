"""The right to change one cache, without flock, which shared file systems often lack.

Claims are numbered files, and the highest number holds. Taking over is creating the next one,
which only one process can do. A holder renews its file; one that stops is taken for dead.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from silo.cluster.process import is_dead, this_process
from silo.cluster.ticker import every
from silo.model.errors import Unavailable

RENEW_SECONDS = 3
EXPIRY_SECONDS = 30
KEPT = 20
"""Older claims are deleted. A few stay, so that no listing misses them all."""


@contextmanager
def claim(folder: Path, waiting: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Tells `waiting` who holds it until it is ours. Yields a check that it still is."""
    folder.mkdir(exist_ok=True)
    number = _acquire(folder, waiting)
    mine = folder / str(number)

    def check() -> None:
        if _highest(folder) != number:
            raise Unavailable("Another process took over this download. Try again.")

    try:
        with every(RENEW_SECONDS, lambda: os.utime(mine)):
            yield check
    finally:
        with suppress(OSError):
            os.truncate(mine, 0)


def is_claimed(folder: Path) -> bool:
    """A guess that takes no time, by our clock. Only `claim` excludes anyone."""
    if not folder.exists():
        return False
    holder, renewed = _read(folder / str(_highest(folder)))
    is_recent = time.time() - renewed / 1e9 < 10 * EXPIRY_SECONDS
    return bool(holder) and is_recent and not is_dead(holder)


def _acquire(folder: Path, waiting: Callable[[str], None]) -> int:
    seen, since = None, 0.0
    while True:
        number = _highest(folder)
        holder, renewed = _read(folder / str(number))
        # Expiry is timed on our own clock, since another node's may differ.
        if seen != (number, renewed):
            seen, since = (number, renewed), time.monotonic()
        if not holder or is_dead(holder) or time.monotonic() - since > EXPIRY_SECONDS:
            # A number that we could create may be one that was deleted while we slept.
            if _create(folder / str(number + 1)) and _highest(folder) == number + 1:
                (folder / str(number + 1 - KEPT)).unlink(missing_ok=True)
                return number + 1
        else:
            waiting(holder.rpartition(" ")[0])
            time.sleep(0.1)


def _highest(folder: Path) -> int:
    return max((int(name) for name in os.listdir(folder) if name.isdigit()), default=0)


def _read(path: Path) -> tuple[str, int]:
    """The holder, which is empty once it has let go, and when it renewed, in nanoseconds."""
    try:
        with path.open() as file:  # Opening makes NFS fetch fresh attributes.
            return file.read(), os.fstat(file.fileno()).st_mtime_ns
    except FileNotFoundError:
        return "", 0


def _create(path: Path) -> bool:
    draft = path.with_name(f".{os.urandom(8).hex()}")
    draft.write_text(this_process())
    try:
        with suppress(FileExistsError):
            os.link(draft, path)
        return draft.stat().st_nlink == 2  # NFS may report failure for a link that it made.
    finally:
        draft.unlink()
