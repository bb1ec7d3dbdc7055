"""A version's files, a page at a time. No page costs more because the version is larger."""

from bisect import bisect_left, bisect_right

from silo.model.base import Page
from silo.model.datasets import FileChange, FileInfo
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.paging import Paging
from silo.store.chunks import Chunk
from silo.store.compare import compared
from silo.store.files import describe, no_such_path, typed_path
from silo.store.manifest import Manifest, read_shard

SHARDS_PER_PAGE = 16
COMPARED_PER_PAGE = 200_000


def list_folder(actor: Actor, version_id: str, path: str, paging: Paging) -> Page[FileInfo]:
    """What is directly in the folder `path`, or else that file. A page may be short."""
    seeker, path = _Seeker(_manifest(actor, version_id)), typed_path(path)
    folder = path and f"{path}/"
    if folder and (file := seeker.first_from(path)) and file.path == path:
        return Page([describe(file)])
    after = paging["after"]
    start = max(folder, _past(after) if after else "")
    items: list[FileInfo] = []
    while (chunk := seeker.first_from(start)) and chunk.path.startswith(folder):
        if items and (len(items) == paging["limit"] or seeker.reads > SHARDS_PER_PAGE):
            return Page(items, items[-1].path)
        name, slash, _ = chunk.path[len(folder) :].partition("/")
        if name:
            items.append(FileInfo(f"{folder}{name}/", "dir", 0) if slash else describe(chunk))
        # Without a name, it is the folder's own marker.
        start = _past(items[-1].path) if name else f"{folder}\0"
    if start == folder:
        raise no_such_path(path)
    return Page(items)


def diff(actor: Actor, version_id: str, since_id: str, paging: Paging) -> Page[FileChange]:
    """What was done to one version to get the other. A page may be short, or even empty."""
    start = f"{paging['after']}\0" if paging["after"] else ""
    old, new = (_manifest(actor, id).starting_at(start) for id in (since_id, version_id))
    items: list[FileChange] = []
    path = ""
    for count, (before, after, change) in enumerate(compared(old, new)):
        here = next(chunk.path for chunk in (after, before) if chunk)
        if here != path and (count >= COMPARED_PER_PAGE or len(items) == paging["limit"]):
            return Page(items, path)
        path = here
        if change:
            sizes = (chunk.size if chunk else None for chunk in (before, after))
            items.append(FileChange(path, change, *sizes))
    return Page(items)


class _Seeker:
    """Jumps forward through a manifest by its index, holding one shard."""

    def __init__(self, manifest: Manifest) -> None:
        self.reads = 0
        self._manifest = manifest
        self._chunks: list[Chunk] = []

    def first_from(self, path: str) -> Chunk | None:
        if not self._chunks or self._chunks[-1].path < path:
            shards = self._manifest.index.shards
            first = bisect_right(shards, (path, 0), key=lambda shard: (shard.path, shard.offset))
            for shard in shards[max(0, first - 1) : first + 1]:
                self._chunks = read_shard(shard.hash, self._manifest.get)
                self.reads += 1
                if self._chunks[-1].path >= path:
                    break
            else:
                return None
        return self._chunks[bisect_left(self._chunks, path, key=lambda chunk: chunk.path)]


def _past(path: str) -> str:
    """The least path after `path` and all that it holds. `0` follows `/`."""
    return f"{path[:-1]}0" if path.endswith("/") else f"{path}\0"


def _manifest(actor: Actor, version_id: str) -> Manifest:
    _, version = datasets.find_version(actor.cloud, actor.org.id, version_id)
    return datasets.manifest_of(actor.cloud, version)
