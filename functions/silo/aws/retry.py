"""For the failures that AWS hides inside a 200, and that its SDK therefore does not retry."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from silo.model.errors import Unavailable

T = TypeVar("T")
ATTEMPTS = 9


def attempts(what: str) -> Iterator[int]:
    """Counts tries with jittered pauses between them, and raises when they run out."""
    for attempt in range(ATTEMPTS):
        yield attempt
        time.sleep(random.uniform(0, 0.01 * 2**attempt))
    raise Unavailable(f"AWS kept refusing to {what}. Try again shortly.")


def until_none_left(
    what: str, entries: Sequence[T], call: Callable[[Sequence[T]], Sequence[T]]
) -> None:
    """`call` returns the entries that failed."""
    for _ in attempts(what):
        if not (entries := call(entries)):
            return
