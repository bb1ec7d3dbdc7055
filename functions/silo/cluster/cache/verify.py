"""Checks a cache against its manifest, and mends it."""

import os
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from silo.cluster.cache import usage
from silo.cluster.cache.claim import claim
from silo.cluster.cache.fill import explaining_a_full_disk, keep_manifest
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.removal import discard, place_for_strays
from silo.cluster.cache.reuse import file_mode, manifest_of
from silo.cluster.cache.root import Cached
from silo.cluster.cache.throttle import ThrottledPacks
from silo.model.errors import Conflict, Damaged
from silo.store import disk
from silo.store.chunks import Chunk
from silo.store.compare import paired
from silo.store.fetch import THREADS, read_if_intact
from silo.store.flow import ahead, batched
from silo.store.manifest import Manifest
from silo.store.tree import TreeWriter

Advance = Callable[[int], None]


@dataclass
class Findings:
    dataset: str
    name: str
    version: int
    damaged: list[str] = field(default_factory=list)
    """Files that are missing or changed."""
    strays: list[str] = field(default_factory=list)
    """Files that the version does not have."""
    manifest_damaged: bool = False
    repaired: bool = False
    bytes_fetched: int = 0
    strays_moved_to: str | None = None

    @property
    def sound(self) -> bool:
        return self.repaired or not (self.damaged or self.strays or self.manifest_damaged)


def verify(cached: Cached, advance: Advance) -> Findings:
    """Needs no network, and no right to write."""
    try:
        return _compare(cached, manifest_of(cached), advance)
    except (Damaged, FileNotFoundError):
        label = cached.label
        return Findings(label.dataset, label.name, label.version, manifest_damaged=True)


def repair(keeper: Keeper, cached: Cached, found: Findings, advance: Advance) -> Findings:
    """Each file is replaced by a rename, so jobs read on, and other versions are not written to."""
    root, label = keeper.root, cached.label
    cache = next((c for c in keeper.check_in().wanted if c.version_id == label.version_id), None)
    if cache is None:
        raise Conflict(f"{label} is not wanted on this cluster. Run `silo cache add` first.")
    staging = root.staging(label.dataset, label.version)
    with (
        claim(root.claims(label.dataset, label.version), lambda holder: advance(0)),
        explaining_a_full_disk(root, cache),
    ):
        discard(staging)
        remote = keeper.service.open(cache)
        manifest = keep_manifest(staging / "manifest", cache.manifest or "", remote.get)
        if found.manifest_damaged:
            found = _compare(cached, manifest, advance)
            found.manifest_damaged = True
        damaged, packs = set(found.damaged), ThrottledPacks(remote, keeper.throttle)
        tree = TreeWriter(staging / "data", packs, read_only=True, donor=cached.data)
        with disk.synced(staging):
            tree.write(chunk for chunk in manifest.chunks() if chunk.path in damaged)
            tree.protect()
        found.strays_moved_to = _put_in_place(staging / "data", cached, found)
        for name in os.listdir(staging / "manifest"):
            (cached.folder / "manifest").mkdir(exist_ok=True)
            os.replace(staging / "manifest" / name, cached.folder / "manifest" / name)
        mended = msgspec.json.encode(replace(label, manifest=manifest.name))
        disk.write_atomically(cached.folder / "cache.json", mended, 0o644)
        discard(staging)
        usage.forget(cached)
        disk.sync(cached.folder)
    found.repaired, found.bytes_fetched = True, tree.bytes_fetched
    return found


def _compare(cached: Cached, manifest: Manifest, advance: Advance) -> Findings:
    label, top = cached.label, f"{cached.data}/"
    found, damaged = Findings(label.dataset, label.name, label.version), set()
    listed = (chunk for chunk in manifest.chunks() if not chunk.offset)
    for there, wanted in paired(_walk(top, ""), listed, lambda chunk: chunk.path):
        if wanted and not (there and _has_shape(top, wanted)):
            damaged.add(wanted.path)
        elif there and not wanted and there.kind != "dir":
            found.strays.append(there.path)

    def changed(chunks: list[Chunk]) -> list[str]:
        paths = [c.path for c in chunks if not read_if_intact(top + c.path, c)]
        advance(sum(chunk.length for chunk in chunks))
        return paths

    misshapen = frozenset(damaged)
    to_hash = (chunk for chunk in manifest.chunks() if chunk.size and chunk.path not in misshapen)
    with ThreadPoolExecutor(THREADS) as pool:
        for paths in ahead(pool, changed, batched(to_hash, 64), 2 * THREADS):
            damaged.update(paths)
    found.damaged = sorted(damaged)
    return found


def _walk(top: str, folder: str) -> Iterator[Chunk]:
    """The names on disk, as a manifest would list them."""
    with os.scandir(top + folder) as entries:
        paths = sorted(folder + e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
    for path in paths:
        yield Chunk(path, "dir" if path.endswith("/") else "file", 0)
        if path.endswith("/"):
            yield from _walk(top, path)


def _has_shape(top: str, chunk: Chunk) -> bool:
    if chunk.kind == "dir":
        return True
    found = os.lstat(top + chunk.path)
    if chunk.kind == "link":
        return stat.S_ISLNK(found.st_mode) and os.readlink(top + chunk.path) == chunk.target
    return (found.st_mode, found.st_size) == (file_mode(chunk), chunk.size)


def _put_in_place(fresh: Path, cached: Cached, found: Findings) -> str | None:
    """Returns where the strays went. They are not ours to delete."""
    aside = place_for_strays(cached.folder)
    for path in found.strays:
        _move(cached.data / path, aside / path)
    for path in found.damaged:
        target = cached.data / path
        if path.endswith("/"):
            _make_folder(target)
            continue
        if target.is_dir() and not target.is_symlink():
            with _writable(target.parent):
                discard(target)  # Its files were strays, and have gone.
        _move(fresh / path, target)
    for folder, _, _ in os.walk(aside):
        os.chmod(folder, 0o755)
    return str(aside) if found.strays else None


def _move(source: Path, target: Path) -> None:
    _make_folder(target.parent)
    with _writable(source.parent), _writable(target.parent):
        os.replace(source, target)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        with _writable(folder.parent):
            folder.mkdir(0o555)


@contextmanager
def _writable(folder: Path) -> Iterator[None]:
    mode = stat.S_IMODE(folder.stat().st_mode)
    folder.chmod(mode | stat.S_IWUSR)
    try:
        yield
    finally:
        folder.chmod(mode)
