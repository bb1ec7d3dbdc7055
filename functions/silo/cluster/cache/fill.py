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
from silo.cluster.cache.reuse import linker, unchanged_files
from silo.cluster.cache.room import PROMISE, Room
from silo.cluster.cache.root import HOLDS, Cached, Label, Root
from silo.cluster.cache.usage import Usage
from silo.model.clusters import CacheInfo
from silo.model.errors import SiloError
from silo.model.text import size
from silo.store import disk
from silo.store.chunks import Chunk
from silo.store.manifest import Get, Manifest
from silo.store.reader import Packs
from silo.store.tree import TreeWriter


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
        manifest = keep_manifest(staging / "manifest", cache.manifest or "", get)
        label, donor = _label(cache, manifest), _donor(root, cache)
        whole = Usage(label.bytes, label.files + label.folders)
        room.make(cache, whole, donor, lambda: _shareable(donor, manifest), lambda _: advance(0))
        donor = _donor(root, cache)
        linked = _Linked(donor and linker(donor, manifest, staging / "data"))
        tree = TreeWriter(
            staging / "data", packs, advance, read_only=True, donor=donor and donor.data
        )
        tree.write(manifest.chunks(), linked if donor else None)
        tree.protect()
        _seal(staging, label)
    others = root.trees(cache.dataset)
    if others and donor in others:
        taken = usage.measure(others) + (whole - Usage(linked.bytes, linked.files))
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


class _Linked:
    def __init__(self, link: Callable[[Chunk], bool] | None) -> None:
        self._link, self.bytes, self.files = link, 0, 0

    def __call__(self, chunk: Chunk) -> bool:
        if placed := bool(self._link and self._link(chunk)):
            self.bytes, self.files = self.bytes + chunk.size, self.files + 1
        return placed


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
    disk.sync(staging)


def _donor(root: Root, cache: CacheInfo) -> Cached | None:
    return min(
        root.cached(cache.dataset),
        key=lambda held: (abs(held.label.version - cache.version), held.label.version),
        default=None,
    )


def _shareable(donor: Cached | None, manifest: Manifest) -> Usage:
    sizes = unchanged_files(donor, manifest) if donor else ()
    return sum((Usage(count, 1) for count in sizes), Usage())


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
