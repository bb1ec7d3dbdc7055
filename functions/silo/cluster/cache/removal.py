"""Taking a cache off the disk. Deleting needs its claim, and spares whatever we did not write."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from silo.cluster.cache import usage
from silo.cluster.cache.holds import holders
from silo.cluster.cache.reuse import manifest_of
from silo.cluster.cache.root import HOLDS, WITHDRAWN, Cached, Root, read_cached
from silo.model.clusters import Withdrawal
from silo.model.errors import Damaged


def mark(tree: Cached, close: bool = False) -> None:
    """Refuses new mounts. `close` also shuts out those who would read the folder directly."""
    with suppress(FileNotFoundError):
        # A link needs no free block or inode, and a full disk is when this matters most.
        with suppress(FileExistsError):
            os.link(tree.folder / "cache.json", tree.folder / WITHDRAWN)
        if close:
            tree.folder.chmod(0o700)


def unmark(tree: Cached) -> None:
    tree.folder.chmod(0o755)
    (tree.folder / WITHDRAWN).unlink(missing_ok=True)


def remove(root: Root, which: Withdrawal) -> bool:
    """False while a job is running on it."""
    folder = root.folder(which.dataset) / str(which.version)
    tree = read_cached(folder)
    if tree and tree.label.version_id != which.version_id:
        return True
    if tree and (not tree.withdrawn or holders(folder, running_only=True)):
        return False
    discard(root.staging(which.dataset, which.version))
    clear(folder)
    return True


def clear(folder: Path) -> None:
    """The tree vanishes by one rename. A deletion that was cut short is finished first."""
    _empty_trash(folder)
    if folder.exists():
        folder.rename(_trash(folder))
        _empty_trash(folder)


def _empty_trash(folder: Path) -> None:
    if not (trash := _trash(folder)).exists():
        return
    if tree := read_cached(trash):
        usage.forget(tree)
        _delete_listed(tree)
    discard(trash / "manifest")
    # Any user may have made folders among the holds. Those are set aside like other strays.
    for hold in list((trash / HOLDS).glob("*")):
        with suppress(OSError):
            hold.unlink()
    with suppress(OSError):
        (trash / HOLDS).rmdir()
    for name in (WITHDRAWN, "cache.json"):
        (trash / name).unlink(missing_ok=True)
    try:
        trash.rmdir()
    except OSError:
        trash.rename(place_for_strays(folder))


def place_for_strays(folder: Path) -> Path:
    return folder.with_name(f"kept-{folder.name}-{os.urandom(4).hex()}")


def discard(folder: Path) -> None:
    """For a folder that only we write in."""
    if folder.exists():
        for inner, _, _ in os.walk(folder):
            os.chmod(inner, 0o700)
        shutil.rmtree(folder)


def _delete_listed(tree: Cached) -> None:
    folders = [inner for inner, _, _ in os.walk(tree.data)]
    for inner in folders:
        with suppress(PermissionError):
            os.chmod(inner, 0o755)
    ours = set(folders)  # Nothing is deleted through a link that has replaced a folder.
    try:
        for chunk in manifest_of(tree).chunks():
            path = f"{tree.data}/{chunk.path}"
            if not chunk.offset and chunk.kind != "dir" and path.rpartition("/")[0] in ours:
                with suppress(FileNotFoundError, IsADirectoryError):
                    os.unlink(path)
    except (Damaged, FileNotFoundError):
        _delete_as_old_as_label(tree)
    for inner in reversed(folders):
        with suppress(OSError):
            os.rmdir(inner)


def _delete_as_old_as_label(tree: Cached) -> None:
    """Without a manifest, ours are the read-only files that were there when the fill ended."""
    ended = (tree.folder / "cache.json").stat()
    for inner, _, names in os.walk(tree.data):
        for path in (os.path.join(inner, name) for name in names):
            found = os.lstat(path)
            if found.st_mtime_ns <= ended.st_mtime_ns and not found.st_mode & 0o222:
                os.unlink(path)


def _trash(folder: Path) -> Path:
    return folder.with_name(f".trash-{folder.name}")
