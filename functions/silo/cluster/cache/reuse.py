"""Shares unchanged files between two versions of a dataset, by hard link."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from silo.cluster.cache.root import Cached
from silo.model.errors import Damaged
from silo.store.chunks import Chunk
from silo.store.compare import paired_files
from silo.store.manifest import Manifest


def manifest_of(cached: Cached) -> Manifest:
    return Manifest(
        cached.label.manifest, lambda name: (cached.folder / "manifest" / name).read_bytes()
    )


def linker(donor: Cached, manifest: Manifest, tree: Path) -> Callable[[Chunk], bool]:
    """To be offered each file of `manifest`, in order."""
    pairs = paired_files(_readable_chunks(donor), manifest.chunks())
    unchanged = (before == after for before, after in pairs if after)
    # The label was written after the last file, and by the same disk's clock.
    verified_at = (donor.folder / "cache.json").stat().st_mtime_ns
    old, new = f"{donor.data}/", f"{tree}/"

    def link(chunk: Chunk) -> bool:
        if next(unchanged) and chunk.size:
            with suppress(OSError):
                found = os.lstat(old + chunk.path)
                mode = stat.S_IFREG | (0o555 if chunk.kind == "exec" else 0o444)
                as_verified = found.st_size == chunk.size and found.st_mtime_ns <= verified_at
                if as_verified and found.st_mode == mode:
                    try:
                        os.link(old + chunk.path, new + chunk.path)
                    except FileExistsError:
                        return os.path.samestat(found, os.lstat(new + chunk.path))
                    return True
        return False

    return link


def _readable_chunks(donor: Cached) -> Iterator[Chunk]:
    """A donor that is damaged or evicted midway only means more to download."""
    with suppress(Damaged, OSError):
        yield from manifest_of(donor).chunks()


def unchanged_files(donor: Cached, manifest: Manifest) -> Iterator[int]:
    """The size of each file that `linker` should be able to share."""
    pairs = paired_files(_readable_chunks(donor), manifest.chunks())
    return (after.size for before, after in pairs if after and after.size and before == after)
