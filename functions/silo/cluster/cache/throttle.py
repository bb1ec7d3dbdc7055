"""The bandwidth cap, which all of one process's fills share."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from silo.store.reader import Packs, Span, Stream

BURST_SECONDS = 0.05
SLICE_BYTES = 128 << 10
"""Small enough that no connection sits idle until its server closes it."""


class Throttle:
    def __init__(self) -> None:
        self.rate: int | None = None
        """Bytes a second. It may change at any time."""
        self._free_at, self._lock = 0.0, threading.Lock()

    def wait_for(self, count: int) -> None:
        if rate := self.rate:
            with self._lock:
                self._free_at = turn = (
                    max(self._free_at, time.monotonic() - BURST_SECONDS) + count / rate
                )
            time.sleep(max(0.0, turn - time.monotonic()))


@dataclass(frozen=True)
class ThrottledPacks:
    packs: Packs
    throttle: Throttle

    @property
    def gap(self) -> int:
        return self.packs.gap

    def expect(self, spans: Sequence[Span]) -> None:
        self.packs.expect(spans)

    @contextmanager
    def open(self, span: Span) -> Iterator[Stream]:
        with self.packs.open(span) as stream:
            yield _Throttled(stream, self.throttle)


@dataclass(frozen=True)
class _Throttled:
    stream: Stream
    throttle: Throttle

    def read(self, count: int, /) -> bytes:
        if not self.throttle.rate:
            return self.stream.read(count)
        pieces = []
        for start in range(0, count, SLICE_BYTES):
            length = min(SLICE_BYTES, count - start)
            self.throttle.wait_for(length)
            pieces.append(self.stream.read(length))
        return b"".join(pieces)
