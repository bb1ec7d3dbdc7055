"""Runs many processes in one thread, on a clock of its own, in an order that the seed decides."""

import heapq
import itertools
import math
from concurrent.futures import Future

from greenlet import getcurrent, greenlet

START = 1_800_000_000.0


class Died(BaseException):
    """Unwinds a dead process. Whatever it tries on the way out raises this again."""


def at_once(pool, work, /, *args, **named):
    """Stands in for a thread pool's `submit`."""
    future = Future()
    try:
        future.set_result(work(*args, **named))
    except Exception as error:
        future.set_exception(error)
    return future


class Process(greenlet):
    def __init__(self, name, work, parent):
        super().__init__(work, parent)
        self.name, self.ends_at = name, math.inf
        self.function = None
        """The Lambda that it is running, if any."""
        self.hit = False
        """Whether a fault was injected into it."""


class Scheduler:
    def __init__(self):
        self.now, self.main = START, getcurrent()
        self._ready, self._order = [], itertools.count()

    @property
    def current(self):
        """None outside any process, where calls are instant and never fail."""
        process = getcurrent()
        return process if isinstance(process, Process) else None

    def spawn(self, name, work, delay=0.0):
        self._wake(Process(name, work, self.main), self.now + delay)

    def sleep(self, seconds):
        """The only place where others get to run."""
        if not (process := self.current):
            return
        if process.ends_at > self.now:
            self._wake(process, min(self.now + seconds, process.ends_at))
            self.main.switch()
        if process.ends_at <= self.now:
            raise Died

    def die(self):
        self.current.ends_at = self.now
        raise Died

    def next_wake(self):
        return self._ready[0][0] if self._ready else math.inf

    def step(self):
        self.now, _, process = heapq.heappop(self._ready)
        process.switch()

    def _wake(self, process, at):
        heapq.heappush(self._ready, (at, next(self._order), process))
