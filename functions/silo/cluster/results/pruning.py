"""Removes a run's folder, once the silo is known to hold every byte of it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from silo.client import Silo
from silo.client.remote import RemoteVersion
from silo.cluster.cache.removal import discard
from silo.cluster.cache.root import read_json
from silo.cluster.cache.supply import Progress
from silo.cluster.results.folder import RunFolder
from silo.cluster.results.pushing import Receipt, files_of, receipt_file
from silo.model.base import DAY
from silo.model.errors import Conflict, Damaged, Invalid, NotFound
from silo.store.chunks import Chunk
from silo.store.folder import LocalFolder
from silo.store.manifest import Manifest
from silo.store.parts import cut_into_parts
from silo.store.writer import PackWriter

_PUSH = "Run `silo results push`."


@dataclass(frozen=True)
class Pruned:
    run: str
    bytes: int
    kept: str | None = None
    """Why it was not removed."""


def prune(
    folder: RunFolder, progress: Progress, *, named: bool = False, dry_run: bool = False
) -> Pruned:
    """A run that a signal ended may be requeued and need its checkpoints, so it must be `named`."""
    name = folder.path.name
    try:
        _check_over(folder, named)
        files = files_of(folder)
        _check_stored(folder, files, progress)
        _check_over(folder, named)
        if files_of(folder).fingerprint != files.fingerprint:
            raise Conflict("It changed while it was being checked.")
    except (Conflict, Invalid, Damaged, OSError) as reason:
        return Pruned(name, 0, str(reason))
    if not dry_run:
        # Half a folder must never be taken for a run, and pushed as its next version.
        folder.path.rename(folder.path.with_name(f".pruned-{os.urandom(4).hex()}"))
        for trash in list(folder.path.parent.glob(".pruned-*")):
            discard(trash)
    return Pruned(name, sum(entry.size for entry in files.entries))


def _check_over(folder: RunFolder, named: bool) -> None:
    if folder.path.is_symlink():
        raise Conflict("Its folder is a link.")
    if folder.running(DAY):
        raise Conflict("It may still be running.")
    if not named and any(node.signals or node.ended_at is None for node in folder.nodes()):
        raise Conflict("It was interrupted, so it may be requeued. Name it to prune it.")


def _check_stored(folder: RunFolder, files: LocalFolder, progress: Progress) -> None:
    receipt, name = read_json(receipt_file(folder), Receipt), folder.path.name
    if receipt is None:
        raise Conflict(f"It is not stored. {_PUSH}")
    silo = Silo(org=receipt.org)
    try:
        result = silo.results.get(receipt.ref)
    except NotFound:
        raise Conflict("The silo's copy was deleted, so this may be the only one.") from None
    manifest = result.manifest or ""
    if not silo.datasets.verify(result.ref, partial(progress, name, "verifying")).intact:
        fault = "The silo's copy is damaged."
    elif not _same(files, Manifest(manifest, RemoteVersion(silo.api, result.version_id).get)):
        fault = "It differs from the silo's copy."
    else:
        return
    if receipt.exclude:
        raise Conflict(f"{fault} It was pushed with --exclude.")
    receipt_file(folder).unlink()  # That makes it pending again.
    raise Conflict(f"{fault} {_PUSH}")


def _same(files: LocalFolder, manifest: Manifest) -> bool:
    pairs = zip_longest(_chunks(files, manifest), manifest.chunks())
    return all(here and there and here.identity == there.identity for here, there in pairs)


def _chunks(files: LocalFolder, manifest: Manifest) -> Iterator[Chunk]:
    """Hashes the files afresh: sizes and times can stay the same through a change."""
    for part in cut_into_parts(files.entries):
        known = manifest.at(place for piece in part for place in piece.places(piece.entry.key))
        with PackWriter(lambda name, pack: None) as writer:
            files.pack(part, writer, known)
        yield from writer.chunks
