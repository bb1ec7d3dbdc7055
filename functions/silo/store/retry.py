"""Riding out faults that will pass."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from silo.model.errors import Unavailable

T = TypeVar("T")
PAUSES: Sequence[float] = (0.05, 0.2, 0.8, 3.2)


def retried(work: Callable[[], T], pauses: Sequence[float] = PAUSES) -> T:
    for pause in pauses:
        try:
            return work()
        except Unavailable:
            time.sleep(pause)
    return work()
