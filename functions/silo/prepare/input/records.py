"""Reads the records of every input format, each on its own and in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import chain

from silo.model.errors import Invalid
from silo.prepare.input import csv_records, json_records
from silo.prepare.input.source import Source
from silo.prepare.input.streams import (
    DAMAGE,
    NOT_UTF8,
    BadFile,
    Lines,
    Stream,
    blocks,
    decompressed,
    numbered_lines,
    record_start,
)
from silo.prepare.input.units import Piece
from silo.prepare.tally import Place, RawRecord, Unreadable

COUNTED_BYTES = 4 << 30


def read(source: Source, piece: Piece, fields: Sequence[str]) -> Iterator[RawRecord]:
    """`fields` are those that the hook wants, by which a table's header is known."""
    try:
        with source.open(piece.path) as stream:
            found = _read(stream, piece, fields)
            whole = piece.format.seekable or piece.length == piece.size
            yield from found if whole else _within(found, stream, piece)
    except BadFile as error:
        raise Invalid(f"Cannot read {source.describe(piece.path)}: {error}.") from error
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Invalid(
            f"{source.describe(piece.path)} is damaged: {error}. Replace it, or exclude it."
        ) from error


def locate(source: Source, place: Place) -> str:
    """Names a record, counting the lines that came before its unit."""
    name, number = source.describe(place.path), place.number
    if place.after_byte > COUNTED_BYTES:
        return f"{name}, line {number} after byte {place.after_byte}"
    if place.after_byte:
        with source.open(place.path) as stream:
            number += sum(block.count(b"\n") for block in blocks(stream, place.after_byte))
    return f"{name}, {place.noun} {number}"


def _within(found: Iterator[RawRecord], stream: Stream, piece: Piece) -> Iterator[RawRecord]:
    """Every piece reads the file alike, so a record falls to one by how far the reading has got."""
    for record in found:
        if (position := stream.tell()) > piece.end:
            return
        if position > piece.start:
            yield record


def _read(stream: Stream, piece: Piece, fields: Sequence[str]) -> Iterator[RawRecord]:
    path, kind = piece.path, piece.format
    if kind.name == "parquet":
        from silo.prepare.input import parquet_records  # Its library is slow to load.

        return parquet_records.rows(stream, piece)
    if kind.name == "tar":
        return json_records.from_archive(stream, path)
    stream = decompressed(stream, kind.compression)
    if kind.name == "json":
        return json_records.from_file(stream, path)
    if kind.name == "csv":
        return csv_records.rows(numbered_lines(stream), path, fields)
    start, size = 0, None
    if kind.seekable and piece.length < piece.size:
        marker = b">" if kind.name == "fasta" else b""
        start = record_start(stream, piece.start, marker)
        size = record_start(stream, piece.end, marker) - start
        stream.seek(start)
    reader = {"jsonl": json_records.from_lines, "text": _text, "fasta": _fasta}[kind.name]
    return reader(numbered_lines(stream, size, at_start=not start), path, start)


def _text(lines: Lines, path: str, start: int) -> Iterator[RawRecord]:
    for number, line in lines:
        if line.strip():
            yield Place(path, number, "line", start), _decoded(text=line), len(line)


def _fasta(lines: Lines, path: str, start: int) -> Iterator[RawRecord]:
    first, header, parts = 0, b"", list[bytes]()
    for number, line in chain(lines, [(0, b">")]):
        if line.startswith(b">"):
            if first:
                text = b"".join(parts)
                value = _decoded(text=text, header=header)
                yield Place(path, first, "line", start), value, len(text)
            first, header, parts = number, line[1:].strip(), []
        elif (part := line.strip()) and not part.startswith(b";"):
            if not first:
                raise BadFile(f"line {number} comes before any '>' header. Is it FASTA?")
            parts.append(part)


def _decoded(**fields: bytes) -> object:
    try:
        return {name: value.decode() for name, value in fields.items()}
    except UnicodeDecodeError:
        return Unreadable(NOT_UTF8)
