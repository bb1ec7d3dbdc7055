"""Cuts the input into units of work. They depend on the files alone, not on who runs them."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from silo.model.errors import Invalid
from silo.model.globs import selector
from silo.model.text import examples
from silo.prepare.config import Config, Data, listed
from silo.prepare.input.source import File

MIN_UNIT_BYTES = 4 << 20
MAX_UNIT_BYTES = 64 << 20
UNIT_FILES = 2048
PASSED_OVER_EXAMPLES = 20
SCANNED_PIECE_BYTES = 256 << 20
MAX_SCANNED_PIECES = 8
"""A piece of a file that cannot be entered midway must read all that comes before it."""

_FORMATS = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "parquet": "parquet",
    "csv": "csv",
    "tsv": "csv",
    "txt": "text",
    "fasta": "fasta",
    "fa": "fasta",
}
_COMPRESSIONS = ("gz", "zst", "zstd", "bz2", "xz")
_SEEKABLE = ("jsonl", "text", "fasta", "parquet")


class Format(NamedTuple):
    name: str
    compression: str = ""

    @property
    def seekable(self) -> bool:
        return self.name in _SEEKABLE and not self.compression


class Piece(Struct, frozen=True, array_like=True):
    """The records of a file that start within a range of its bytes."""

    path: str
    size: int
    """That of the whole file."""
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def format(self) -> Format:
        kind = format_of(self.path)
        assert kind, "only files of a known format are planned"
        return kind


class Unit(Struct):
    index: int
    subset: str
    pieces: list[Piece]
    held_bytes: int
    """How many bytes of tokens may wait in memory, and so about how many a file holds."""

    @property
    def size(self) -> int:
        return sum(piece.length for piece in self.pieces)


class Plan(Struct):
    units: list[Unit]
    files: int
    passed_over: int
    passed_over_examples: list[str]


def format_of(path: str) -> Format | None:
    name = path.lower()
    if name.endswith((".jsonl.zst.tar", ".json.zst.tar")):
        return Format("tar")
    stem, _, last = name.rpartition(".")
    if last in _COMPRESSIONS:
        inner = _FORMATS.get(stem.rpartition(".")[2])
        return Format(inner, last) if inner and inner != "parquet" else None
    return Format(_FORMATS[last]) if stem and last in _FORMATS else None


def plan(files: Iterable[File], config: Config) -> Plan:
    data = config.data or Data(type="local")
    wanted = selector(listed(data.include), listed(data.exclude))
    subsets: dict[str, list[File]] = {name.strip("/"): [] for name in data.subsets}
    result = Plan([], 0, 0, [])
    for file in files:
        if not wanted(file.path):
            continue
        subset = _subset(file.path, data)
        # Hidden folders hold copies and bookkeeping, as .ipynb_checkpoints and .cache do.
        hidden = "/." in "/" + file.path and not config.metadata_files
        if subset is not None and format_of(file.path) and not hidden:
            subsets.setdefault(subset, []).append(file)
            result.files += 1
        else:
            result.passed_over += 1
            if result.passed_over <= PASSED_OVER_EXAMPLES:
                result.passed_over_examples.append(file.path)
    _check_found(subsets, result)
    total = sum(file.size for members in subsets.values() for file in members)
    # A power of two that makes 256 to 512 units, within the bounds.
    unit_bytes = min(max(MIN_UNIT_BYTES, 1 << (total >> 9).bit_length()), MAX_UNIT_BYTES)
    held_bytes = min(4 * unit_bytes, 2 * MAX_UNIT_BYTES)
    for subset, members in subsets.items():
        for pieces in _grouped(members, unit_bytes):
            result.units.append(Unit(len(result.units), subset, pieces, held_bytes))
    return result


def _subset(path: str, data: Data) -> str | None:
    if data.subsets:
        names = (name.strip("/") for name in data.subsets)
        return next((name for name in names if path.startswith(name + "/")), None)
    if data.top_level_as_subsets:
        return path.partition("/")[0] if "/" in path else None
    return ""


def _check_found(subsets: dict[str, list[File]], result: Plan) -> None:
    if not result.files:
        others = examples(result.passed_over_examples, result.passed_over)
        raise Invalid(
            f"There is no input to read{f', only {others}' if others else ''}. Silo reads "
            f".{', .'.join(_FORMATS)} and .jsonl.zst.tar files. Check the source and its filters."
        )
    if empty := [name for name, members in subsets.items() if not members]:
        raise Invalid(f"There is no input in the subset {examples(empty)}. Check its spelling.")
    if outside := [name for name in subsets if ".." in name.split("/")]:
        raise Invalid(
            f"The subset {examples(outside)} would be written outside the output folder. "
            "Run from a folder above the inputs, and list them without '..'."
        )


def _grouped(files: list[File], unit_bytes: int) -> Iterable[list[Piece]]:
    group: list[Piece] = []
    used = 0
    for path, size, _ in files:
        if Piece(path, size, 0, size).format.seekable:
            count = ceil(size / unit_bytes) or 1
        else:
            count = min(ceil(size / SCANNED_PIECE_BYTES) or 1, MAX_SCANNED_PIECES)
        for index in range(count):
            piece = Piece(path, size, size * index // count, size * (index + 1) // count)
            if group and (used + piece.length > unit_bytes or len(group) == UNIT_FILES):
                yield group
                group, used = [], 0
            group.append(piece)
            used += piece.length
    yield group
