"""Doing something at intervals while other work goes on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from silo.model.errors import SiloError


@contextmanager
def every(seconds: float, tick: Callable[[], object]) -> Iterator[None]:
    """A tick that fails is dropped, since the next one replaces it."""
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(seconds):
            with suppress(SiloError, OSError):
                tick()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
