"""The mode of a dataset's folder is the boundary between organisations."""

import grp
import os
import stat
from pathlib import Path

from silo.model.clusters import CacheInfo
from silo.model.errors import SiloError


def admit(folder: Path, cache: CacheInfo) -> None:
    """Lets in just those who may read the dataset. If it cannot, it lets in nobody, and raises."""
    found = folder.stat()
    try:
        gid = _group_id(cache) if cache.restricted else found.st_gid
        if gid != found.st_gid:
            folder.chmod(0o700)
            os.chown(folder, -1, gid)
    except (KeyError, PermissionError) as error:
        folder.chmod(0o700)
        raise SiloError(_explain(cache, error)) from error
    mode = 0o750 if cache.restricted else 0o755
    if gid != found.st_gid or stat.S_IMODE(found.st_mode) != mode:
        folder.chmod(mode)


def _group_id(cache: CacheInfo) -> int:
    group = cache.group or ""
    return int(group) if group.isdecimal() and int(group) < 1 << 32 else grp.getgrnam(group).gr_gid


def _explain(cache: CacheInfo, error: Exception) -> str:
    start = f"{cache.label} is private to {cache.org!r}"
    if isinstance(error, PermissionError):
        return f"{start}. Add the agent's account to the group {cache.group!r}, and restart it."
    lack = f"there is no Unix group {cache.group!r}" if cache.group else "it has no Unix group"
    return f"{start}, and {lack} here. Ask an operator to run `silo cluster share` with --group."
