"""Reads some of a Parquet file's row groups.

arro3 fits in a Lambda where pyarrow does not, but reads whole files only. So it is shown the
file with a footer that lists just the wanted groups.
"""

from collections.abc import Iterator

from arro3.io import read_parquet

from silo.model.errors import SiloError
from silo.prepare.input.streams import BadFile, Stream, VirtualFile
from silo.prepare.input.units import Piece
from silo.prepare.tally import Place, RawRecord

MAGIC = b"PAR1"
BATCH_ROWS = 256
_ROW_GROUPS, _NUM_ROWS = 4, 3  # Field numbers in parquet.thrift's FileMetaData and RowGroup.
_BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(3, 13)


def rows(stream: Stream, piece: Piece) -> Iterator[RawRecord]:
    """Groups are dealt out as if all had one size, so each falls to exactly one piece."""
    view = None
    try:
        body, footer = _footer(stream, piece.size)
        start, groups, end = _Thrift(footer).row_groups()
        first, last = (-(-len(groups) * at // piece.size) for at in (piece.start, piece.end))
        if first == last:
            return
        listed = _list_header(last - first) + b"".join(data for data, _ in groups[first:last])
        view = _View(stream, body, footer[:start] + listed + footer[end:])
        number = sum(count for _, count in groups[:first])
        for batch in read_parquet(view, batch_size=BATCH_ROWS):  # type: ignore[arg-type]
            for record in batch.to_struct_array().to_pylist():
                number += 1
                yield Place(piece.path, number, "row"), record, _size(record)
    except (BadFile, SiloError, OSError):
        raise
    except Exception as error:
        if view and view.failure:
            raise view.failure from None
        raise BadFile(f"its Parquet is damaged ({error}). Replace it, or exclude it") from error


def _size(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8


def _footer(stream: Stream, size: int) -> tuple[int, bytes]:
    stream.seek(max(size - 8, 0))
    tail = stream.read(8)
    length = int.from_bytes(tail[:4], "little")
    if tail[4:] != MAGIC or length > size - 12:
        raise BadFile("it is not Parquet, or was cut short. Replace it, or exclude it")
    stream.seek(size - 8 - length)
    return size - 8 - length, stream.read(length)


def _list_header(count: int) -> bytes:
    header = bytearray([0xF0 | _STRUCT])
    while count > 0x7F:
        header.append(count & 0x7F | 0x80)
        count >>= 7
    return bytes([*header, count])


class _Thrift:
    """Walks Thrift's compact encoding."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def row_groups(self) -> tuple[int, list[tuple[bytes, int]], int]:
        """Where their list starts, each one's bytes and number of rows, and where it ends."""
        for number, kind in self._fields():
            if number == _ROW_GROUPS:
                return self.at, [self._group() for _ in range(self._list()[0])], self.at
            self._skip(kind)
        raise ValueError("its footer lists no rows")

    def _group(self) -> tuple[bytes, int]:
        start, count = self.at, 0
        for number, kind in self._fields():
            if number == _NUM_ROWS:
                count = self._varint() >> 1
            else:
                self._skip(kind)
        return self.data[start : self.at], count

    def _fields(self) -> Iterator[tuple[int, int]]:
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self._varint() >> 1
            yield number, header & 0xF

    def _list(self) -> tuple[int, int]:
        header = self._byte()
        count = self._varint() if header >> 4 == 0xF else header >> 4
        if count > len(self.data):
            raise ValueError("its footer has an impossible list")
        return count, max(header & 0xF, _BYTE)  # In a list, a boolean takes a byte.

    def _skip(self, kind: int) -> None:
        if kind in (_I16, _I32, _I64):
            self._varint()
        elif kind == _STRUCT:
            for _, member in self._fields():
                self._skip(member)
        elif kind in (_LIST, _SET):
            count, member = self._list()
            for _ in range(count):
                self._skip(member)
        elif kind >= _MAP:
            raise ValueError("its footer has a field of unknown type")
        elif kind >= _BYTE:
            size = self._varint() if kind == _BINARY else 8 if kind == _DOUBLE else 1
            self.at += size

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def _byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]


class _View(VirtualFile):
    """The first `body` bytes of a file, and then another footer."""

    def __init__(self, stream: Stream, body: int, footer: bytes) -> None:
        self.failure: Exception | None = None
        """arro3 turns errors into text, which would make a passing fault look like damage."""
        self._stream, self._body = stream, body
        self._tail = footer + len(footer).to_bytes(4, "little") + MAGIC
        super().__init__(body + len(self._tail), self._read)

    def _read(self, offset: int, length: int) -> bytes:
        if offset >= self._body:
            return self._tail[offset - self._body :][:length]
        try:
            self._stream.seek(offset)
            return self._stream.read(min(length, self._body - offset))
        except Exception as error:
            self.failure = error
            raise
