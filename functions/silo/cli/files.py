"""`silo dataset ls`, `cat`, `diff`, `download` and `verify`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from silo.cli.options import DatasetRef, Globs, Json, Org, connect
from silo.cli.output import print_json, say
from silo.cli.progress import progress
from silo.model.text import plural, printable, size

_MARKS = {"added": "+", "changed": "~", "removed": "-"}


def list_files(
    dataset: DatasetRef,
    path: Annotated[str, Argument(help="A folder or file in it.")] = "",
    recursive: Annotated[bool, Option("--recursive", "-r", help="Every file below.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """List a version's files."""
    files = connect(org).datasets.ls(dataset, path, recursive=recursive)
    if json:
        print_json(list(files))
        return
    for file in files:
        length = size(file.bytes) if file.kind in ("file", "exec") else ""
        name = f"{file.path} -> {file.target}" if file.target else file.path
        print(f"{length:>8}  {printable(name)}")


def print_file(dataset: DatasetRef, path: str, org: Org = None) -> None:
    """Write one file to standard output."""
    for data in connect(org).datasets.read(dataset, path):
        sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def compare(
    dataset: DatasetRef,
    newer: Annotated[str, Argument(help="Another dataset, or just @VERSION.")] = "",
    org: Org = None,
    json: Json = False,
) -> None:
    """List the files that a version changed, or that differ between two."""
    datasets = connect(org).datasets
    if newer.startswith("@"):
        newer = dataset.partition("@")[0] + newer
    changes = datasets.diff(newer, since=dataset) if newer else datasets.diff(dataset)
    if json:
        print_json(list(changes))
        return
    counts: Counter[str] = Counter()
    for file in changes:
        counts[file.change] += 1
        print(_MARKS[file.change], printable(file.path))
    say(", ".join(f"{counts[change]:,} {change}" for change in _MARKS) + ".")


def download(
    dataset: DatasetRef,
    folder: Annotated[Path, Argument(metavar="DIR", file_okay=False)],
    include: Globs = None,
    exclude: Globs = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that differ.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Write a version's files into a folder. Run it again to resume."""
    with progress() as update:
        result = connect(org).datasets.download(
            dataset,
            folder,
            include=include or (),
            exclude=exclude or (),
            overwrite=overwrite,
            watch=lambda done, total: update(dataset, "downloading", done, total),
        )
    if json:
        print_json(result)
    kept = f" {result.files_kept:,} did not need downloading." if result.files_kept else ""
    say(f"{folder} has {plural(result.files, 'file')} ({size(result.bytes)}), verified.{kept}")


def verify(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """Read the silo's copy of a version and check every hash."""
    with progress() as update:
        verdict = connect(org).datasets.verify(
            dataset, lambda done, total: update(dataset, "verifying", done, total)
        )
    if json:
        print_json(verdict)
    if not verdict.intact:
        say(f"Error: {verdict.error}")
        raise Exit(1)
    checked = f"{plural(verdict.files, 'file')}, {size(verdict.bytes)}"
    say(f"Version {verdict.version} is intact: {checked}.")
