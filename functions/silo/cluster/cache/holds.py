"""A hold keeps a cache on disk. Anyone who may read a cache may hold it.

A user writes a hold and then looks for the `withdrawn` mark. Eviction writes the mark and then
looks for holds. Whichever is later sees the other, so nothing in use is deleted.
"""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from silo.cluster.cache.root import HOLDS, Cached, read_cached
from silo.cluster.process import is_dead, is_suspended, this_process, user_name
from silo.cluster.ticker import every
from silo.model.errors import NotFound
from silo.model.text import printable

RENEW_SECONDS = 30
EXPIRY_SECONDS = 30 * 60
MAX_SECONDS = 30 * 86400
_RELEASED = 0
"""The time that ends a hold whose file we may no longer delete."""


class Hold(msgspec.Struct, frozen=True):
    holder: str = "a job"
    process: str | None = None
    """None for a job that has yet to start."""
    seconds: int = EXPIRY_SECONDS
    """How long it lasts after its file was last touched."""


@contextmanager
def holding(cached: Cached, purpose: str) -> Iterator[None]:
    """Raises `NotFound` if the cache has gone or is going."""
    hold = Hold(f"{purpose} of {user_name()} on {os.uname().nodename}", this_process())
    path = cached.folder / HOLDS / os.urandom(8).hex()
    try:
        descriptor = _write(cached, path, hold)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
            raise
        _warn_unheld(cached, error)
        yield
        return
    try:
        # By descriptor, because a withdrawal may close the folder to us.
        with every(RENEW_SECONDS, lambda: os.utime(descriptor)):
            yield
    finally:
        _release(descriptor, path)


def reserve(cached: Cached, name: str, purpose: str, seconds: int) -> None:
    """A hold that outlives this process. Another of the same name replaces it."""
    unreserve(cached, name)
    hold = Hold(f"{purpose} of {user_name()}", seconds=seconds)
    os.close(_write(cached, cached.folder / HOLDS / name, hold))


def unreserve(cached: Cached, name: str) -> None:
    (cached.folder / HOLDS / name).unlink(missing_ok=True)


def holders(folder: Path, running_only: bool = False) -> list[str]:
    """Who holds the cache in `folder`. Only the root's owner may ask."""
    try:
        names = os.listdir(folder / HOLDS)
    except FileNotFoundError:
        return []
    if not names:
        return []
    found, now = [], _disk_time(folder)
    for name in sorted(names):
        with suppress(FileNotFoundError):
            hold, touched = _read(folder / HOLDS / name)
            is_fresh = abs(now - touched) < min(hold.seconds, MAX_SECONDS)
            if hold.process is None:
                is_alive = is_fresh and not running_only
            else:
                is_alive = (is_fresh and not is_dead(hold.process)) or is_suspended(hold.process)
            if is_alive and touched != _RELEASED:
                found.append(hold.holder)
    return list(dict.fromkeys(found))


def touch(cached: Cached) -> None:
    """Counts as a use, as taking or releasing a hold does."""
    with suppress(OSError):
        os.utime(cached.folder / HOLDS)


def last_used(cached: Cached) -> float:
    with suppress(FileNotFoundError):
        return (cached.folder / HOLDS).stat().st_mtime
    return 0


def _write(cached: Cached, path: Path, hold: Hold) -> int:
    gone = NotFound(f"{cached.label} has just been evicted. Run `silo cache add` or `silo pull`.")
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    except (FileNotFoundError, PermissionError) as error:
        raise gone from error
    os.fchmod(descriptor, 0o644)
    with suppress(OSError):  # On a full disk the empty file is a hold too.
        os.write(descriptor, msgspec.json.encode(hold))
    present = read_cached(cached.folder)
    if present is None or present.withdrawn:
        _release(descriptor, path)
        raise gone
    return descriptor


def _warn_unheld(cached: Cached, error: OSError) -> None:
    """Some sites mount the root read-only on compute nodes. Reading must still work there."""
    warning = f"{cached.label} cannot be held from here ({error.strerror}). Stage or pin it."
    print(printable(warning), file=sys.stderr)


def _release(descriptor: int, path: Path) -> None:
    with suppress(OSError):
        os.utime(descriptor, (_RELEASED, _RELEASED))
    os.close(descriptor)
    with suppress(OSError):
        path.unlink()


def _read(path: Path) -> tuple[Hold, float]:
    """Any user may write here, so nothing is followed, waited for or read at length."""
    hold, touched = Hold(process=""), path.lstat().st_mtime
    with suppress(OSError, ValueError, RecursionError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            touched = os.fstat(descriptor).st_mtime  # Opening makes NFS fetch fresh attributes.
            hold = msgspec.json.decode(os.read(descriptor, 4096), type=Hold)
        finally:
            os.close(descriptor)
    return hold, touched


def _disk_time(folder: Path) -> float:
    """The file server's clock, which stamped the holds."""
    os.utime(folder)
    return folder.stat().st_mtime
