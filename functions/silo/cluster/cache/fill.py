"""Downloads a version into a hidden folder, and publishes it by one rename once it is whole."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from silo.cluster.cache import usage
from silo.cluster.cache.removal import clear
from silo.cluster.cache.reuse import Reuse
from silo.cluster.cache.room import PROMISE, Room
from silo.cluster.cache.root import HOLDS, Cached, Label, Root
from silo.cluster.cache.usage import Usage
from silo.cluster.ticker import every
from silo.model.clusters import CacheInfo
from silo.model.errors import SiloError
from silo.model.text import size
from silo.store import disk
from silo.store.manifest import Get, Manifest
from silo.store.reader import Packs
from silo.store.tree import TreeWriter

SYNC_SECONDS = 1


def fill(
    room: Room,
    cache: CacheInfo,
    get: Get,
    packs: Packs,
    advance: Callable[[int], None],
    still_ours: Callable[[], None],
) -> int:
    """Returns the bytes fetched. What an earlier try left is kept where its hashes match."""
    root = room.root
    staging = root.staging(cache.dataset, cache.version)
    published = staging.with_name(str(cache.version))
    with explaining_a_full_disk(root, cache):
        _open(staging, published)
        with disk.synced(staging):
            manifest = keep_manifest(staging / "manifest", cache.manifest or "", get)
            label = _label(cache, manifest)
            whole = Usage(label.bytes, label.files + label.folders)
            reuse = _make_room(room, cache, manifest, whole, advance)
            donor = reuse.donor.data if reuse else None
            tree = TreeWriter(staging / "data", packs, advance, read_only=True, donor=donor)
            # Early syncs keep the disk at work, so that little is left for the last.
            with every(SYNC_SECONDS, lambda: disk.sync(staging)):
                tree.write(manifest.chunks(), reuse.link if reuse else iter)
                tree.protect()
                _seal(staging, label)
    others = root.trees(cache.dataset)
    if reuse and reuse.donor in others:
        taken = usage.measure(others) + (whole - reuse.shared)
        usage.remember([*others, Cached(published, label)], taken)
    still_ours()
    os.rename(staging, published)
    disk.sync(published.parent)
    return tree.bytes_fetched


def keep_manifest(folder: Path, name: str, fetch: Get) -> Manifest:
    """A manifest whose objects are written to `folder` as they are read."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def get(name: str) -> bytes:
        if not (folder / name).exists():
            draft = folder / f".{os.urandom(8).hex()}"
            draft.write_bytes(fetch(name))
            draft.rename(folder / name)
        return (folder / name).read_bytes()

    return Manifest(name, get)


def _make_room(
    room: Room, cache: CacheInfo, manifest: Manifest, whole: Usage, advance: Callable[[int], None]
) -> Reuse | None:
    """Starts over if the donor was evicted meanwhile, by this fill or another."""
    tree = room.root.staging(cache.dataset, cache.version) / "data"
    while True:
        donor = _donor(room.root, cache)
        reuse = Reuse(donor, manifest, tree, advance) if donor else None
        room.make(cache, whole, donor, reuse.shareable if reuse else Usage(), lambda _: advance(0))
        if donor == _donor(room.root, cache):
            return reuse


def _open(staging: Path, published: Path) -> None:
    clear(published)  # Anything there has lost its label or its data folder.
    staging.mkdir(exist_ok=True)
    staging.chmod(0o700)


def _seal(staging: Path, label: Label) -> None:
    (staging / PROMISE).unlink()
    (staging / HOLDS).mkdir(exist_ok=True)
    (staging / HOLDS).chmod(0o1777)
    (staging / "cache.json").write_bytes(msgspec.json.encode(label))
    staging.chmod(0o755)


def _donor(root: Root, cache: CacheInfo) -> Cached | None:
    return min(
        root.cached(cache.dataset),
        key=lambda held: (abs(held.label.version - cache.version), held.label.version),
        default=None,
    )


@contextmanager
def explaining_a_full_disk(root: Root, cache: CacheInfo) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SiloError(
            f"{error.strerror} in {root.path}: {cache.label} needs {size(cache.bytes)}, and "
            f"{size(shutil.disk_usage(root.path).free)} is free. Make room and ask again; "
            "the download will resume."
        ) from error


def _label(cache: CacheInfo, manifest: Manifest) -> Label:
    return Label(
        dataset=cache.dataset,
        name=cache.name,
        org=cache.org,
        org_id=cache.org_id,
        version=cache.version,
        version_id=cache.version_id,
        manifest=manifest.name,
        files=cache.files,
        folders=manifest.index.folders,
        bytes=cache.bytes,
    )
