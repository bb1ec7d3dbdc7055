"""Reads the records of every input format, each on its own and in bounded memory."""

import codecs
import csv
import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec

from silo.model.errors import Invalid
from silo.model.text import examples
from silo.prepare.input.streams import (
    BLOCK_BYTES,
    DAMAGE,
    MAX_RECORD_BYTES,
    BadFile,
    Stream,
    blocks,
    decompressed,
    record_start,
)
from silo.prepare.input.units import Piece, Source
from silo.prepare.tally import Place, Unreadable

COUNTED_BYTES = 4 << 30
TITLE_ROWS = 20

Record = tuple[Place, object, int]
"""Where it is, its value or an `Unreadable`, and about how many bytes it took."""
Lines = Iterable[tuple[int, bytes]]

_NOT_UTF8 = "it is not UTF-8. Save the file as UTF-8"
_json = msgspec.json.Decoder()


def read(source: Source, piece: Piece, fields: Sequence[str]) -> Iterator[Record]:
    """`fields` are those that the hook wants, by which a table's header is known."""
    try:
        with source.open(piece.path) as stream:
            found = _read(stream, piece, fields)
            whole = piece.format.seekable or piece.end - piece.start == piece.size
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
            before = blocks(stream, place.after_byte, at_start=False)
            number += sum(block.count(b"\n") for block in before)
    return f"{name}, {place.noun} {number}"


def _within(found: Iterator[Record], stream: Stream, piece: Piece) -> Iterator[Record]:
    """Every piece reads the file alike, so a record falls to one by how far the reading has got."""
    for record in found:
        if (position := stream.tell()) > piece.end:
            return
        if position > piece.start:
            yield record


def _read(stream: Stream, piece: Piece, fields: Sequence[str]) -> Iterator[Record]:
    path, kind, start, size = piece.path, piece.format, 0, None
    if kind.name == "parquet":
        from silo.prepare.input.parquet_rows import rows

        return rows(stream, piece)
    if kind.name == "tar":
        return _archive(stream, path)
    if kind.seekable and (piece.start or piece.end < piece.size):
        marker = b">" if kind.name == "fasta" else b""
        start = record_start(stream, piece.start, marker)
        size = record_start(stream, piece.end, marker) - start
        stream.seek(start)
    stream = decompressed(stream, kind.compression)
    if kind.name == "json":
        return _json_file(stream, path)
    lines = _lines(blocks(stream, size, at_start=not start))
    if kind.name == "csv":
        return _table(lines, path, fields)
    return {"jsonl": _json_lines, "text": _text, "fasta": _fasta}[kind.name](lines, path, start)


def _lines(parts: Iterable[bytes]) -> Lines:
    return enumerate(chain.from_iterable(map(_split, parts)), 1)


def _split(block: bytes) -> list[bytes]:
    # Several times as fast as splitlines, for the files that allow it.
    return block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")


def _json_lines(lines: Lines, path: str, start: int) -> Iterator[Record]:
    for number, line in lines:
        try:
            value = _json_value(line)
        except UnicodeDecodeError:
            value = Unreadable(_NOT_UTF8)
        except (ValueError, RecursionError) as error:
            if not line.strip():
                continue
            cause = str(error).replace("line 1 ", "")
            value = Unreadable(f"it is not a line of JSON ({cause})")
        yield Place(path, number, "line", start), value, len(line)


def _json_value(line: bytes) -> object:
    try:
        return _json.decode(line)
    except msgspec.DecodeError:
        # Python writes NaN and Infinity, and only its own, slower parser reads them.
        return json.loads(line.decode())


def _text(lines: Lines, path: str, start: int) -> Iterator[Record]:
    for number, line in lines:
        if line.strip():
            yield Place(path, number, "line", start), _decoded(text=line), len(line)


def _fasta(lines: Lines, path: str, start: int) -> Iterator[Record]:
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
        return Unreadable(_NOT_UTF8)


def _archive(stream: Stream, path: str) -> Iterator[Record]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isdir() or member.name.rpartition("/")[2].startswith("._"):
                continue
            content = archive.extractfile(member) if member.isfile() else None
            if not content or not member.name.endswith(".zst"):
                raise BadFile(f"it holds {member.name!r}, which is no .jsonl.zst. Remove that")
            lines = _lines(blocks(decompressed(content, "zst"), None, at_start=True))
            yield from _json_lines(lines, f"{path}:{member.name}", 0)


def _json_file(stream: Stream, path: str) -> Iterator[Record]:
    """A .json file holds JSON Lines as often as it holds one array."""
    head = stream.read(BLOCK_BYTES)
    if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{\n", b"{\r")):
        rest = iter(lambda: stream.read(BLOCK_BYTES), b"")
        try:
            yield from _json_values(codecs.iterdecode(chain([head], rest), "utf-8-sig"), path)
        except UnicodeDecodeError as error:
            raise BadFile(_NOT_UTF8) from error
    else:
        yield from _json_lines(_lines(blocks(stream, None, at_start=True, head=head)), path, 0)


def _json_values(parts: Iterator[str], path: str) -> Iterator[Record]:
    """The items of an array, or values that follow one another."""
    decode, between = json.JSONDecoder().raw_decode, re.compile(r"[\s,]*")
    text, at, line, in_array = "", 0, 1, False
    while True:
        start = between.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if text.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = decode(text, at)
        except (ValueError, RecursionError) as error:
            # Doubling keeps a long record from being parsed over and over.
            more = "".join(islice(parts, 1 + (len(text) - at) // BLOCK_BYTES))
            if not more and at == len(text) and not in_array:
                return
            if not more or len(text) - at > MAX_RECORD_BYTES:
                cause = getattr(error, "msg", "too deep or too long")
                raise BadFile(f"the JSON from line {line} is broken ({cause}). Fix it") from error
            text, at = text[at:] + more, 0
            continue
        yield Place(path, line), value, end - at
        line, at = line + text.count("\n", at, end), end


def _table(lines: Lines, path: str, fields: Sequence[str]) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    texts = (line.decode(errors="surrogateescape") + "\n" for _, line in lines)
    head = list(islice(texts, TITLE_ROWS))
    if not "".join(head).strip():
        return
    skipped, delimiter, names = _header(
        head, fields, "\t,;|" if ".tsv" in path.lower() else ",\t;|"
    )
    spaced = f"{delimiter} " in head[skipped - 1]
    rows = csv.reader(
        chain(head[skipped:], texts), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    number = skipped + 1
    try:
        for row in rows:
            if (text := "".join(row)).strip():
                value: object = dict(zip(names, row, strict=False))
                if len(row) < len(names) or any(row[len(names) :]):
                    value = Unreadable(f"it has {len(row)} cells under {len(names)} headings")
                elif re.search("[\udc80-\udcff]", text):
                    value = Unreadable(_NOT_UTF8)
                yield Place(path, number), value, len(text)
            number = skipped + rows.line_num + 1
    except csv.Error as error:
        raise BadFile(f"the row at line {number} is broken ({error}). Check its quotes") from error


def _header(head: list[str], fields: Sequence[str], marks: str) -> tuple[int, str, list[str]]:
    """How many lines end with the header, the delimiter, and the columns' names."""
    spelled = {field.casefold(): field for field in fields}
    for index, line in enumerate(head):
        splits = {mark: next(csv.reader([line], delimiter=mark), []) for mark in marks}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        cells = [cell.strip(' \t"') for cell in splits[delimiter]]
        names = [c if c in fields else spelled.get(c.casefold(), c) for c in cells]
        while names and not names[-1]:
            names.pop()
        if twice := [field for field in fields if names.count(field) > 1]:
            raise BadFile(f"it has two columns named {twice[0]!r}. Rename one")
        if any(name in fields for name in names) or (names and not fields):
            # Under a row as wide as itself, this is a record that happens to hold the name.
            rows = (next(csv.reader([above], delimiter=delimiter), []) for above in head[:index])
            if any(sum(map(bool, row)) >= max(len(names), 2) for row in rows):
                break
            return index + 1, delimiter, names
    raise BadFile(
        f"no header row names {examples(fields)}; its first line is {head[0].strip()[:80]!r}. "
        "Check read_hook_kwargs, or exclude the file"
    )
