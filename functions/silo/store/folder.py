"""A folder on disk, as a source of chunks."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from blake3 import blake3

from silo.model.errors import Conflict, Invalid
from silo.model.text import examples, plural
from silo.store.chunks import Chunk, Place
from silo.store.parts import Entry, Piece, reads
from silo.store.paths import fault, leads_outside
from silo.store.writer import PackWriter

OutsideLinks = Literal["refuse", "follow", "skip"]


class LocalFolder:
    """Links that stay inside the folder are kept as links. Pipes, sockets and devices are not."""

    def __init__(
        self,
        path: Path,
        selected: Callable[[str], bool] = lambda path: True,
        outside_links: OutsideLinks = "refuse",
        entered: Callable[[str], bool] = lambda folder: True,
    ) -> None:
        if not path.is_dir():
            raise Invalid(f"{path} is not a folder. Give the folder that holds the files.")
        self._root = os.path.join(os.path.realpath(path), "")
        self._selected, self._entered, self._outside_links = selected, entered, outside_links
        self._links: dict[str, str] = {}
        self._outside: list[str] = []
        self._special: list[str] = []
        self.entries = sorted(self._walk("", (self._root,)), key=lambda entry: entry.key)
        if self._outside and outside_links == "refuse":
            raise Invalid(
                f"Some links lead out of {path} or nowhere: {examples(self._outside)}. Pass "
                "--follow-symlinks to send what they point to, or leave them out with --exclude."
            )

    @property
    def notes(self) -> list[str]:
        found = (
            (list(self._links), "symlink", "kept, not followed"),
            (self._outside, "symlink", "left out, leading outside the folder or nowhere"),
            (self._special, "special file", "left out"),
        )
        return [
            f"{plural(len(names), noun)} {fate}: {examples(names, most=3)}."
            for names, noun, fate in found
            if names
        ]

    @property
    def fingerprint(self) -> str:
        """Changes when any file does."""
        summary = blake3()
        for entry in self.entries:
            summary.update(f"{entry.key}\0{entry.size}\0{entry.stamp}\0".encode())
        return summary.hexdigest()

    def pack(self, part: list[Piece], writer: PackWriter, known: Mapping[Place, Chunk]) -> None:
        for read in reads(part):
            key = read.entry.key
            if key.endswith("/"):
                writer.add(Chunk(key, "dir", 0))
            elif key in self._links:
                writer.add(Chunk(key, "link", 0, target=self._links[key]))
            else:
                data, found = self._read(read)
                kind: Literal["exec", "file"] = "exec" if found.st_mode & stat.S_IXUSR else "file"
                writer.add_range(Chunk(key, kind, read.entry.size, read.offset), data, known)

    def _read(self, read: Piece) -> tuple[bytes, os.stat_result]:
        descriptor = os.open(self._root + read.entry.key, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data, found = os.pread(descriptor, read.length, read.offset), os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if len(data) != read.length or _entry(read.entry.key, found) != read.entry:
            raise Conflict(
                f"{read.entry.key!r} changed while it was read. Upload again once it is still."
            )
        return data, found

    def _walk(self, folder: str, above: tuple[str, ...]) -> Iterator[Entry]:
        if folder and not self._entered(folder):
            return
        with os.scandir(self._root + folder) as listing:
            items = list(listing)
        if folder and not items and self._selected(folder):
            yield Entry(_checked(folder), 0, "")
        for item in items:
            key = folder + item.name
            if item.is_symlink() and not self._follows(key, above):
                yield from self._link(key)
            elif item.is_dir():
                yield from self._walk(f"{key}/", (*above, os.path.realpath(item.path) + "/"))
            elif not self._selected(key):
                continue
            elif item.is_file():
                yield _entry(_checked(key), item.stat())
            else:
                self._special.append(key)

    def _follows(self, key: str, above: tuple[str, ...]) -> bool:
        real = os.path.realpath(self._root + key) + "/"
        circular = any(folder.startswith(real) for folder in above)
        outside = not real.startswith(self._root)
        return (
            self._outside_links == "follow"
            and outside
            and not circular
            and os.path.exists(real[:-1])
        )

    def _link(self, key: str) -> Iterator[Entry]:
        if not self._selected(key):
            return
        real = os.path.realpath(self._root + key)
        if not f"{real}/".startswith(self._root):
            self._outside.append(key)
            return
        target, folder = os.readlink(self._root + key), os.path.dirname(self._root + key)
        if leads_outside(key, target) or os.path.realpath(folder) != folder:
            target = os.path.relpath(real, folder)  # Such as an absolute link to a neighbour.
        self._links[_checked(key)] = target
        yield Entry(key, 0, target)


def _entry(key: str, found: os.stat_result) -> Entry:
    return Entry(key, found.st_size, f"{found.st_ino} {found.st_mtime_ns} {found.st_mode}")


def _checked(key: str) -> str:
    if problem := fault(key):
        raise Invalid(f"{key!r} cannot be stored: it {problem}. Rename it, or use --exclude.")
    return key
