"""Byte streams: ranges of lines, and decompression."""

import bz2
import io
import lzma
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from tarfile import TarError
from typing import IO, Any, cast

import zstandard
from isal import igzip, isal_zlib

MAX_RECORD_BYTES = 128 << 20
BLOCK_BYTES = 256 << 10

Stream = IO[bytes]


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


def blocks(
    stream: Stream, size: int | None, *, at_start: bool, head: bytes = b""
) -> Iterator[bytes]:
    """The next `size` bytes or all the rest, cut at the ends of lines. `head` was read already."""
    left = float("inf") if size is None else size
    while left > 0 and (block := head or stream.read(int(min(left, BLOCK_BYTES)))):
        if not block.endswith(b"\n"):
            block += _line(stream)
        left, head = left - len(block), b""
        if at_start:
            if block.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or b"\0" in block[:2]:
                raise BadFile("it is UTF-16, or not text. Save it as UTF-8")
            block, at_start = block.removeprefix(BOM_UTF8), False
        yield block


def _line(stream: Stream) -> bytes:
    line = stream.readline(MAX_RECORD_BYTES + 1)
    if len(line) > MAX_RECORD_BYTES:
        raise BadFile(f"it has a line over {MAX_RECORD_BYTES >> 20} MiB. Split that record")
    return line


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
