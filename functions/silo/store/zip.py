"""The one writer of zips. It streams, and the same version always gives the same bytes."""

import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime
from hashlib import sha256
from itertools import accumulate, chain, count, groupby
from typing import IO
from zipfile import ZipFile, ZipInfo

from silo.model.errors import NotFound
from silo.store.chunks import CHUNK_BYTES, Chunk
from silo.store.files import typed_path
from silo.store.manifest import Manifest
from silo.store.reader import Packs, read_in_order

SUMS = "SHA256SUMS"
MAX_LINKS_IN_A_ROW = 40
_MODES = {
    "file": stat.S_IFREG | 0o644,
    "exec": stat.S_IFREG | 0o755,
    "dir": stat.S_IFDIR | 0o755,
    "link": stat.S_IFLNK | 0o777,
}


class Selection:
    """A version, or `only` one file or folder of it, along with all that its links lead to."""

    def __init__(self, manifest: Manifest, only: str = "") -> None:
        self._manifest, self._roots = manifest, {typed_path(only)}
        self.files, self.bytes = manifest.index.files, manifest.index.bytes
        if self._roots == {""}:
            return
        self._follow_links()
        self.files = self.bytes = 0
        for chunk in self.chunks():
            self.files += chunk.kind != "dir" and not chunk.offset
            self.bytes += chunk.length
        if not self.files:
            raise NotFound(f"The result has no files at {only!r}. See `silo dataset ls ID`.")

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk in self._manifest.chunks() if self._holds(chunk.path))

    def _holds(self, path: str) -> bool:
        return "" in self._roots or not self._roots.isdisjoint(_way_to(path))

    def _follow_links(self) -> None:
        links = {
            link.path: typed_path(posixpath.normpath(f"{link.path}/../{link.target}"))
            for link in self._manifest.chunks()
            if link.target
        }
        for _ in range(MAX_LINKS_IN_A_ROW):
            ways = {step for root in self._roots for step in _way_to(root)}
            if not (met := [path for path in links if path in ways or self._holds(path)]):
                return
            self._roots |= {*met, *map(links.pop, met)}


def write_zip(
    selection: Selection,
    packs: Packs,
    made: datetime,
    write: Callable[[bytes], object],
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Nothing is compressed, since weights barely shrink. A failure leaves no valid zip."""
    sink, sums, names = _Sink(write), list[str](), set[str]()

    def entry(chunk: Chunk) -> ZipInfo:
        info = ZipInfo(chunk.path, made.timetuple()[:6])
        info.create_system, info.external_attr = 3, _MODES[chunk.kind] << 16
        info.file_size = chunk.size  # This decides on ZIP64.
        return info

    def pieces() -> Iterator[tuple[Chunk, bytes]]:
        done = 0
        for chunk, data in read_in_order(packs, selection.chunks()):
            yield chunk, data
            watch(done := done + len(data), selection.bytes)

    with ZipFile(sink, "w") as archive, ThreadPoolExecutor(1) as pool:  # type: ignore[call-overload, unused-ignore]
        try:
            for path, run in groupby(pieces(), lambda piece: piece[0].path):
                first, data = next(run)
                names.add(path.partition("/")[0])
                if first.kind in ("dir", "link"):
                    archive.writestr(entry(first), first.target)
                    continue
                with archive.open(entry(first), "w") as file:
                    rest = (data for _, data in run)  # noqa: B031
                    sums.append(_line(_copy(chain([data], rest), file, pool), path))
            name = next(n for n in (SUMS + "_" * i for i in count()) if n not in names)
            archive.writestr(entry(Chunk(name, "file", 0)), "".join(sums))
        except BaseException:
            sink.abandon()
            raise


class _Sink:
    """What `ZipFile` takes for a pipe."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write

    def write(self, data: bytes) -> int:
        self._write(data)
        return len(data)

    def abandon(self) -> None:
        """`ZipFile` ends the archive even after an error, which would make a part look whole."""
        self._write = len

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


def _copy(blocks: Iterable[bytes], file: IO[bytes], pool: Executor) -> str:
    """Returns the SHA-256, which for large files is worked out beside the CRC."""
    summary = sha256()
    for block in blocks:
        if len(block) < CHUNK_BYTES:
            summary.update(block)
            file.write(block)
        else:
            hashed = pool.submit(summary.update, block)
            file.write(block)
            hashed.result()
    return summary.hexdigest()


def _line(checksum: str, path: str) -> str:
    """As `sha256sum` writes it."""
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return ("" if escaped == path else "\\") + f"{checksum}  {escaped}\n"


def _way_to(path: str) -> Iterator[str]:
    """`a`, `a/b` and `a/b/c`."""
    return accumulate(path.split("/"), posixpath.join)
