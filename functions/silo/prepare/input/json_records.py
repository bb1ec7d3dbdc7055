"""Reads JSON Lines, archives of them, and JSON files of any size."""

import codecs
import json
import re
import tarfile
from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from silo.prepare.input.streams import (
    BLOCK_BYTES,
    MAX_RECORD_BYTES,
    NOT_UTF8,
    BadFile,
    Lines,
    Stream,
    decompressed,
    numbered_lines,
)
from silo.prepare.tally import Place, RawRecord, Unreadable

_decoder = msgspec.json.Decoder()


def from_lines(lines: Lines, path: str, start: int) -> Iterator[RawRecord]:
    for number, line in lines:
        try:
            value = _parsed(line)
        except UnicodeDecodeError:
            value = Unreadable(NOT_UTF8)
        except (ValueError, RecursionError) as error:
            if not line.strip():
                continue
            cause = str(error).replace("line 1 ", "")
            value = Unreadable(f"it is not a line of JSON ({cause})")
        yield Place(path, number, "line", start), value, len(line)


def from_archive(stream: Stream, path: str) -> Iterator[RawRecord]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isdir() or member.name.rpartition("/")[2].startswith("._"):
                continue
            content = archive.extractfile(member) if member.isfile() else None
            if not content or not member.name.endswith(".zst"):
                raise BadFile(f"it holds {member.name!r}, which is no .jsonl.zst. Remove that")
            lines = numbered_lines(decompressed(content, "zst"))
            yield from from_lines(lines, f"{path}:{member.name}", 0)


def from_file(stream: Stream, path: str) -> Iterator[RawRecord]:
    """A .json file holds JSON Lines as often as it holds one array."""
    head = stream.read(BLOCK_BYTES)
    if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{\n", b"{\r")):
        rest = iter(lambda: stream.read(BLOCK_BYTES), b"")
        try:
            yield from _values(codecs.iterdecode(chain([head], rest), "utf-8-sig"), path)
        except UnicodeDecodeError as error:
            raise BadFile(NOT_UTF8) from error
    else:
        yield from from_lines(numbered_lines(stream, head=head), path, 0)


def _values(parts: Iterator[str], path: str) -> Iterator[RawRecord]:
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


def _parsed(line: bytes) -> object:
    try:
        return _decoder.decode(line)
    except msgspec.DecodeError:
        # Python writes NaN and Infinity, and only its own, slower parser reads them.
        return json.loads(line.decode())
