"""Packs a folder here, and stages it for the service to check."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from silo.client.api import Api
from silo.client.remote import RemoteVersion
from silo.client.staging import put_signed
from silo.model.datasets import DatasetInfo
from silo.model.errors import Invalid
from silo.model.globs import selector
from silo.model.names import default_name
from silo.model.uploads import UploadInfo
from silo.store.flow import ahead
from silo.store.folder import LocalFolder, OutsideLinks
from silo.store.manifest import Manifest, write_shard
from silo.store.parts import cut_into_parts
from silo.store.writer import PackWriter

PARTS_AT_ONCE = 2
Watch = Callable[[int, int], None]
"""Takes the bytes sent so far, and how many there are."""


@dataclass(frozen=True)
class Uploads:
    _api: Api

    def from_folder(
        self,
        path: str | Path,
        *,
        name: str | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        follow_symlinks: bool = False,
        replace_source: bool = False,
        watch: Watch = lambda done, total: None,
    ) -> DatasetInfo:
        """Returns once all is sent; `datasets.wait` follows the service's check of it.

        Called again after an interruption, it resumes.
        """
        links: OutsideLinks = "follow" if follow_symlinks else "refuse"
        # One of these that matches `dir/` matches all below it, so that need not be readable.
        entered = selector((), [pattern for pattern in exclude if not {"?", "["} & set(pattern)])
        folder = LocalFolder(Path(path), selector(include, exclude), links, entered)
        request = describe(folder) | {
            "name": name or default_name(str(Path(path).resolve())),
            "replace_source": replace_source,
        }
        if not request["files"]:
            raise Invalid(f"There are no files to upload in {path}. Check it, and any globs.")
        return send(
            self._api, self._api.call("POST", "/uploads", UploadInfo, request), folder, watch
        )


def describe(folder: LocalFolder) -> dict[str, object]:
    return {
        "fingerprint": folder.fingerprint,
        "files": sum(not entry.key.endswith("/") for entry in folder.entries),
        "bytes": sum(entry.size for entry in folder.entries),
        "notes": folder.notes,
    }


def send(api: Api, upload: UploadInfo, folder: LocalFolder, watch: Watch) -> DatasetInfo:
    path, base = f"/uploads/{upload.dataset.version_id}", None
    if upload.base and upload.base.manifest:
        base = Manifest(upload.base.manifest, RemoteVersion(api, upload.base.version_id).get)
    parts = list(cut_into_parts(folder.entries))
    sizes = [sum(piece.length for piece in part) for part in parts]

    done, total = sum(sizes[: upload.parts]), sum(sizes)
    unsent, counting = sizes.copy(), threading.Lock()

    def put(name: str, data: bytes) -> None:
        staged = {"hash": name, "size": len(data)}
        put_signed(lambda: api.call("POST", f"{path}/links", list[str], staged)[0], data)

    def advance(number: int, count: int) -> None:
        nonlocal done
        with counting:
            count = min(count, unsent[number])
            unsent[number] -= count
            done += count
            watch(done, total)

    def stage(number: int) -> str:
        def put_pack(name: str, data: bytes) -> None:
            put(name, data)
            advance(number, len(data))

        part = parts[number]
        known = base.at(p for piece in part for p in piece.places(piece.entry.key)) if base else {}
        with PackWriter(put_pack) as writer:
            folder.pack(part, writer, known)
        return write_shard(writer.chunks, put).hash

    watch(done, total)
    with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
        staged = ahead(pool, stage, range(upload.parts, len(parts)), PARTS_AT_ONCE)
        for number, shard in enumerate(staged, upload.parts):
            starts = [piece.entry.key for piece in parts[number] if not piece.offset]
            part = {
                "hash": shard,
                "files": sum(not key.endswith("/") for key in starts),
                "bytes": sizes[number],
                "last": number == len(parts) - 1,
            }
            upload = api.call("PUT", f"{path}/parts/{number}", UploadInfo, part)
            advance(number, sizes[number])
    return upload.dataset
