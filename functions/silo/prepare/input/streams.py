"""Byte streams: ranges of lines, decompression, and files that are on no disk."""

import bz2
import io
import lzma
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from tarfile import TarError
from typing import IO, Any, cast

import zstandard
from isal import igzip, isal_zlib

MAX_RECORD_BYTES = 128 << 20
BLOCK_BYTES = 256 << 10
NOT_UTF8 = "it is not UTF-8. Save the file as UTF-8"

Stream = IO[bytes]
Lines = Iterable[tuple[int, bytes]]


class BadFile(Exception):
    """Nothing more can be read from a file."""


DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    TarError,
    isal_zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
)
"""What libraries raise on bad bytes. Theirs is the `OSError` without a number."""


def decompressed(stream: Stream, compression: str) -> Stream:
    if compression == "gz":
        return cast(Stream, igzip.open(stream))  # type: ignore[no-untyped-call]
    if compression == "bz2":
        return bz2.open(stream)
    if compression == "xz":
        return lzma.open(stream)
    return io.BufferedReader(_Zstd(stream), BLOCK_BYTES) if compression else stream


def record_start(stream: Stream, position: int, marker: bytes) -> int:
    """Where the first line at or after `position` that starts with `marker` is."""
    if not position:
        return 0
    stream.seek(position - 1)
    position += len(_line(stream)) - 1
    while marker and (line := _line(stream)) and not line.startswith(marker):
        position += len(line)
    return position


def numbered_lines(
    stream: Stream, size: int | None = None, *, at_start: bool = True, head: bytes = b""
) -> Lines:
    parts = blocks(stream, size, head)
    return enumerate(chain.from_iterable(map(_split, _utf8(parts) if at_start else parts)), 1)


def blocks(stream: Stream, size: int | None, head: bytes = b"") -> Iterator[bytes]:
    """The next `size` bytes or all the rest, cut at the ends of lines. `head` was read already."""
    left = sys.maxsize if size is None else size
    while left > 0 and (block := head or stream.read(min(left, BLOCK_BYTES))):
        if not block.endswith(b"\n"):
            block += _line(stream)
        left, head = left - len(block), b""
        yield block


def _utf8(parts: Iterator[bytes]) -> Iterator[bytes]:
    if first := next(parts, None):
        if first.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in first[:2]:
            raise BadFile("it is UTF-16, or not text. Save it as UTF-8")
        yield first.removeprefix(BOM_UTF8)
        yield from parts


def _split(block: bytes) -> list[bytes]:
    # Several times as fast as splitlines, for the files that allow it.
    return block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")


def _line(stream: Stream) -> bytes:
    line = stream.readline(MAX_RECORD_BYTES + 1)
    if len(line) > MAX_RECORD_BYTES:
        raise BadFile(f"it has a line over {MAX_RECORD_BYTES >> 20} MiB. Split that record")
    return line


class VirtualFile(io.RawIOBase):
    """`read_at` takes an offset and a length, and may give fewer bytes."""

    def __init__(self, size: int, read_at: Callable[[int, int], bytes | memoryview]) -> None:
        self._size, self._read_at, self._at = size, read_at, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(self._at, len(buffer)) if self._at < self._size else b""
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


class _Zstd(io.RawIOBase):
    """The library's own reader takes a file that was cut short for a whole one."""

    def __init__(self, stream: Stream) -> None:
        self._pieces = self._decompress(stream)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    @staticmethod
    def _decompress(stream: Stream) -> Iterator[bytes]:
        zstd = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        frame, data = None, b""
        # Small reads bound what one call can expand to.
        while data := data or stream.read(8192):
            frame = frame or zstd.decompressobj()
            if piece := frame.decompress(data):
                yield piece
            frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
        if frame:
            raise EOFError("the compressed data ends early")
