"""Reads CSV and TSV as spreadsheets save them: with any usual delimiter, perhaps under a title."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from silo.model.text import examples
from silo.prepare.input.streams import MAX_RECORD_BYTES, NOT_UTF8, BadFile, Lines
from silo.prepare.tally import Place, RawRecord, Unreadable

TITLE_ROWS = 20


def rows(lines: Lines, path: str, fields: Sequence[str]) -> Iterator[RawRecord]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    texts = (line.decode(errors="surrogateescape") + "\n" for _, line in lines)
    head = list(islice(texts, TITLE_ROWS))
    if not "".join(head).strip():
        return
    delimiters = "\t,;|" if ".tsv" in path.lower() else ",\t;|"  # The first wins a tie.
    skipped, delimiter, names = _header(head, fields, delimiters)
    spaced = f"{delimiter} " in head[skipped - 1]
    reader = csv.reader(
        chain(head[skipped:], texts), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    number = skipped + 1
    try:
        for row in reader:
            if (text := "".join(row)).strip():
                value: object = dict(zip(names, row, strict=False))
                if len(row) < len(names) or any(row[len(names) :]):
                    value = Unreadable(f"it has {len(row)} cells under {len(names)} headings")
                elif re.search("[\udc80-\udcff]", text):
                    value = Unreadable(NOT_UTF8)
                yield Place(path, number), value, len(text)
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BadFile(f"the row at line {number} is broken ({error}). Check its quotes") from error


def _header(head: list[str], fields: Sequence[str], marks: str) -> tuple[int, str, list[str]]:
    """How many lines end with the header, the delimiter, and the columns' names."""
    spelled = {field.casefold(): field for field in fields}
    for index, line in enumerate(head):
        splits = {mark: _cells(line, mark) for mark in marks}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        cells = [cell.strip(' \t"') for cell in splits[delimiter]]
        names = [c if c in fields else spelled.get(c.casefold(), c) for c in cells]
        while names and not names[-1]:
            names.pop()
        if twice := [field for field in fields if names.count(field) > 1]:
            raise BadFile(f"it has two columns named {twice[0]!r}. Rename one")
        if any(name in fields for name in names) or (names and not fields):
            # Under a row as wide as itself, this is a record that happens to hold the name.
            widths = (sum(map(bool, _cells(above, delimiter))) for above in head[:index])
            if any(width >= max(len(names), 2) for width in widths):
                break
            return index + 1, delimiter, names
    raise BadFile(
        f"no header row names {examples(fields)}; its first line is {head[0].strip()[:80]!r}. "
        "Check read_hook_kwargs, or exclude the file"
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), [])
