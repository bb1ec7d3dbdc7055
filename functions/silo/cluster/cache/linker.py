"""Hard-links files from one tree into another, unless they were touched after their check.

It also runs as a script, since threads spend much of such work waiting for the interpreter's
lock. It imports next to nothing, so that the script starts at once.
"""

import marshal
import os
import sys

Shape = tuple[str, int, int]
"""A file's path, mode and size."""


def link(donor: int, tree: int, verified_at: int, files: list[Shape]) -> bytes:
    """Takes the two folders' descriptors. Returns a byte for each file, set if it is linked."""
    return bytes(_link(donor, tree, verified_at, *file) for file in files)


def _link(donor: int, tree: int, verified_at: int, path: str, mode: int, size: int) -> bool:
    try:
        found = os.lstat(path, dir_fd=donor)
        if (found.st_mode, found.st_size) != (mode, size) or found.st_mtime_ns > verified_at:
            return False
        try:
            os.link(path, path, src_dir_fd=donor, dst_dir_fd=tree)
        except FileExistsError:
            return os.path.samestat(found, os.lstat(path, dir_fd=tree))
    except OSError:
        return False
    return True


if __name__ == "__main__":
    sys.stdout.buffer.write(link(*marshal.loads(sys.stdin.buffer.read())))
