"""Files on this machine as input."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from silo.model.errors import Invalid
from silo.prepare.config import Config, listed
from silo.prepare.input.source import File
from silo.prepare.output.staging import staging_for


class FolderSource:
    """A folder, one file, or the files that `metadata_files` list."""

    def __init__(self, source: str, config: Config) -> None:
        self._root, self._names = Path(source).expanduser(), None
        self._image_dir = Path(config.image_dir or "").expanduser()
        self._own = {config.output_path, staging_for(config.output_path)}
        if config.is_multimodal and not self._image_dir.is_dir():
            raise Invalid(f"The image_dir {config.image_dir!r} is not a folder. Check its path.")
        if config.metadata_files:
            lists = [name for names in listed(config.metadata_files) for name in names.split(",")]
            self._root, self._names = Path(), [n for name in lists for n in _lines(name.strip())]
        elif self._root.is_file():
            self._root, self._names = self._root.parent, [self._root.name]
        elif not source or not self._root.is_dir():
            raise Invalid(
                f"There is no folder or file {source!r}. Check setup.data.source; "
                "a relative path starts at the working directory."
            )

    def files(self) -> Iterator[File]:
        for name in sorted(self._walk(self._root, ()) if self._names is None else self._names):
            path = self._root / name
            # A broken link is an error only if it is opened.
            status = path.stat() if path.exists() else path.lstat()
            yield File(name, status.st_size, str(status.st_mtime_ns))

    def open(self, path: str) -> BinaryIO:
        if not (self._root / path).is_file():
            raise Invalid(f"{self.describe(path)} is not a regular file. Exclude it.")
        return (self._root / path).open("rb")

    def has_image(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self._image_dir, path))

    def describe(self, path: str) -> str:
        return str(self._root / path)

    def _walk(self, folder: Path, above: tuple[Path, ...], prefix: str = "") -> Iterator[str]:
        """Follows links, except round in circles."""
        real = folder.resolve()
        if real in above or (above and real in self._own):
            return
        for entry in os.scandir(folder):
            if entry.is_dir():
                yield from self._walk(Path(entry), (*above, real), f"{prefix}{entry.name}/")
            elif entry.name.encode(errors="replace").decode() != entry.name:
                raise Invalid(f"The name of {entry.path!r} is not UTF-8. Rename that file.")
            else:
                yield prefix + entry.name


def _lines(path: str) -> list[str]:
    text = Path(path).expanduser().read_text("utf-8-sig", errors="surrogateescape")
    return [line.strip() for line in text.splitlines() if line.strip()]
