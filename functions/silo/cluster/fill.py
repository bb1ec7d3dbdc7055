"""Downloads a version into a hidden folder, and publishes it by one rename once it is whole."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from silo.client.remote import RemoteVersion
from silo.cluster.reuse import linker
from silo.cluster.root import Label, Root
from silo.model.clusters import CacheInfo
from silo.model.errors import SiloError
from silo.model.text import size
from silo.store import disk
from silo.store.manifest import Manifest
from silo.store.tree import TreeWriter


def fill(
    root: Root,
    cache: CacheInfo,
    remote: RemoteVersion,
    advance: Callable[[int], None],
    still_ours: Callable[[], None],
) -> int:
    """Returns the bytes fetched. What an earlier try left is kept where its hashes match."""
    folder = root.folder(cache.dataset)
    staging = folder / f".fill-{cache.version}"
    resuming = staging.exists()
    donor = min(
        root.cached(cache.dataset),
        key=lambda held: (abs(held.label.version - cache.version), held.label.version),
        default=None,
    )
    with _explaining_a_full_disk(root, cache):
        manifest = _keep_manifest(staging / "manifest", cache, remote)
        if not (resuming or donor):
            _check_room(root, manifest)
        tree = TreeWriter(
            staging / "data", remote, advance, read_only=True, donor=donor and donor.data
        )
        tree.write(manifest.chunks(), donor and linker(donor, manifest, staging / "data"))
        tree.protect()
        (staging / "cache.json").write_bytes(msgspec.json.encode(_label(cache, manifest)))
        disk.sync(staging)
    still_ours()
    os.rename(staging, folder / str(cache.version))
    disk.sync(folder)
    return tree.bytes_fetched


def _keep_manifest(folder: Path, cache: CacheInfo, remote: RemoteVersion) -> Manifest:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def get(name: str) -> bytes:
        if not (folder / name).exists():
            draft = folder / f".{os.urandom(8).hex()}"
            draft.write_bytes(remote.get(name))
            draft.rename(folder / name)
        return (folder / name).read_bytes()

    return Manifest(cache.manifest or "", get)


def _check_room(root: Root, manifest: Manifest) -> None:
    index, space = manifest.index, os.statvfs(root.path)
    if index.bytes > space.f_bavail * space.f_frsize:
        raise OSError(errno.ENOSPC, "No space")
    if space.f_files and index.files + index.folders > space.f_favail:
        raise SiloError(
            f"{root.path} has {space.f_favail:,} inodes free, and this needs "
            f"{index.files + index.folders:,}. Free some, and ask again."
        )


@contextmanager
def _explaining_a_full_disk(root: Root, cache: CacheInfo) -> Iterator[None]:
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
        version=cache.version,
        version_id=cache.version_id,
        manifest=manifest.name,
        files=cache.files,
        bytes=cache.bytes,
    )
