"""Where output waits until it is complete, and what a later run can resume from."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from silo.model.errors import Conflict
from silo.prepare.results import Result, paths
from silo.store.disk import write_atomically
from silo.store.lock import alone_in


def staging_for(output: Path) -> Path:
    return output.with_name(f".{output.name}.partial")


class Staging:
    """A hidden folder beside the output. `files` becomes the output by one rename."""

    def __init__(self, output: Path) -> None:
        self.output, self.root = output, staging_for(output)
        self.files, self.spills = self.root / "files", self.root / "spills"
        self._marks = self.root / "done"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps a second run out. What was finished outlives a failure."""
        if os.path.ismount(self.output):
            raise Conflict(f"{self.output} is a mount point. Choose a folder inside it.")
        self.root.mkdir(parents=True, exist_ok=True)
        with alone_in(self.root / "lock", f"Another run is writing {self.output}. Wait for it."):
            try:
                yield
            finally:
                if not (self.files.exists() and any(self._marks.glob("*.json"))):
                    shutil.rmtree(self.root, ignore_errors=True)

    def begin(self, fingerprint: str, *, resume: bool) -> bool:
        """Returns False if there was work to resume, but from other input or another config."""
        label = self._marks / "fingerprint"
        found = label.read_text() if resume and label.exists() else None
        for folder in (self._marks, self.files, self.spills):
            if found != fingerprint and folder.exists():
                shutil.rmtree(folder)
            folder.mkdir(exist_ok=True)
        label.write_text(fingerprint)
        return found in (None, fingerprint)

    def once(self, task: str, root: Path, work: Callable[[Path], Result]) -> Result:
        """Has `work` write under `root`, unless an earlier run has left its mark on the task."""
        mark = self._marks / f"{task}.json"
        if mark.exists():
            return msgspec.json.decode(mark.read_bytes(), type=Result)
        result = work(root)
        # The mark appears only once the files that it vouches for are on the disk.
        for path in paths(result):
            _flush(root / path)
        write_atomically(mark, msgspec.json.encode(result), 0o644)
        return result

    def forget(self, *tasks: str) -> None:
        for task in tasks:
            (self._marks / f"{task}.json").unlink(missing_ok=True)

    def read_spill(self, path: str, offset: int, length: int) -> bytes:
        with (self.spills / path).open("rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)

    def publish(self, kept: set[str], documents: dict[str, bytes]) -> None:
        # Work that ran ahead of a token limit leaves files that belong to no result.
        for path in [*self.files.rglob("*")]:
            if path.is_file() and str(path.relative_to(self.files)) not in kept:
                path.unlink()
        for name, text in documents.items():
            (self.files / name).parent.mkdir(parents=True, exist_ok=True)
            (self.files / name).write_bytes(text)
            _flush(self.files / name)
        self.files.rename(self.output)
        _flush(self.output.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
