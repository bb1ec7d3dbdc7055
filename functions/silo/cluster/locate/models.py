"""Finds trained models in a tree of <user>/batchworkdir/<run id>/model/ folders."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from silo.cluster.results.folder import MODEL, RUNS
from silo.model.base import moment
from silo.model.errors import Invalid, NotFound

Warn = Callable[[str], None]
_IBM_DATA = "mydatafs"
_IBM_RESULTS = ("myresultsfs", "myresultfs", "myresults")


@dataclass(frozen=True)
class ModelFile:
    run: str
    user: str | None
    path: str
    bytes: int
    modified: datetime


def ibm_names(folder: str) -> tuple[str, ...]:
    """Every spelling of one of IBM's two folders, and none for any other folder."""
    if folder in _IBM_RESULTS:
        return _IBM_RESULTS
    return (folder,) if folder == _IBM_DATA else ()


def find_models(folder: Path, warn: Warn) -> list[ModelFile]:
    """`folder` may be anywhere from above the results root down to one run's model/."""
    found = [
        ModelFile(
            run=_text(run),
            user=user and _text(user),
            path=_text(path),
            bytes=about.st_size,
            modified=moment(int(about.st_mtime)),
        )
        for user, run, model in _model_folders(_existing(folder, warn), warn)
        for path, about in _files(model, warn)
    ]
    return sorted(found, key=lambda file: _natural(file.path))


def _existing(folder: Path, warn: Warn) -> Path:
    respelled = [
        Path(*(spelling if part in _IBM_RESULTS else part for part in folder.parts))
        for spelling in _IBM_RESULTS
    ]
    found = next((path for path in (folder, *respelled) if path.exists()), None)
    if found is None:
        raise NotFound(f"There is no folder {folder}. `silo locate pod` shows where results are.")
    if not found.is_dir():
        raise Invalid(f"{found} is not a folder. Give the folder that holds the results.")
    if found != folder:
        warn(f"There is no {folder}; looking in {found}.")
    os.scandir(found).close()  # Only folders further down may be skipped as unreadable.
    return found


def _model_folders(top: Path, warn: Warn) -> Iterator[tuple[str | None, str, Path]]:
    """Each run's user, id and model folder."""
    real = top.resolve()
    if run := next((path for path in (real, *real.parents) if path.parent.name == RUNS), None):
        if real == run or real.is_relative_to(run / MODEL):
            yield run.parent.parent.name, run.name, top / MODEL if real == run else top
    elif workdirs := list(_workdirs(top, warn)):
        for workdir in workdirs:
            user = Path(os.path.abspath(workdir)).parent.name
            for entry in _entries(workdir, warn):
                yield user, entry.name, Path(entry, MODEL)
    elif real.name == MODEL:  # One run, copied or unzipped out of its tree.
        yield None, real.parent.name, top
    else:
        yield None, real.name, top / MODEL


def _workdirs(top: Path, warn: Warn) -> Iterator[Path]:
    """Never enters a run or the data folder, where nearly all of a tree's files are."""
    folders, links, seen = [top], list[Path](), set[Path]()
    while folders or links:
        folder = (folders or links).pop()  # Links come last, so a folder keeps its real name.
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        if RUNS in (folder.name, real.name):
            yield folder
            continue
        for entry in _entries(folder, warn):
            if entry.is_dir(follow_symlinks=False):
                if entry.name != _IBM_DATA:
                    folders.append(Path(entry))
            elif entry.is_symlink() and _leads_to_runs(Path(entry)):
                links.append(Path(entry))


def _leads_to_runs(link: Path) -> bool:
    """Results are often moved to another disk and linked. Other links could lead anywhere."""
    return os.path.isdir(link if link.name in (*_IBM_RESULTS, RUNS) else link / RUNS)


def _files(model: Path, warn: Warn) -> Iterator[tuple[str, os.stat_result]]:
    folders = [model]
    while folders:
        for entry in _entries(folders.pop(), warn):
            if entry.name.startswith("."):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
                elif entry.is_file():
                    yield entry.path, entry.stat()
                elif entry.is_symlink():
                    warn(f"Skipped {entry.path}: it links to {os.readlink(entry)}, not to a file.")
            except OSError as error:
                warn(f"Skipped {entry.path}: {error.strerror}.")


def _entries(folder: Path, warn: Warn) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except (FileNotFoundError, NotADirectoryError):
        return  # A run that wrote no model, or a stray file among the runs.
    except OSError as error:
        warn(f"Skipped {folder}: {error.strerror}.")


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _natural(path: str) -> list[str | int]:
    """Puts run-9 before run-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
