"""Passing signals on to a job, so that it can save its work."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from silo.cluster.process import children_of, is_running, is_shell

FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
SAVING_SECONDS = 120

UNBLOCK = (
    "-ISc",
    """\
import _signal as s, posix, sys
for n in s.SIGPIPE, s.SIGXFSZ, s.SIGINT: s.signal(n, s.SIG_DFL)
s.pthread_sigmask(s.SIG_SETMASK, [])
try: posix.execv(sys.argv[1], sys.argv[2:])
except OSError as error: print(f"{sys.argv[2]}: {error.strerror}", file=sys.stderr)
sys.exit(127)""",
)
"""Python's arguments to unblock signals and become the program and argv that follow."""

SHELL_TRAPS = (
    '_stop() { (($1)) || [[ $BASH_EXECUTION_STRING == *"$3" ]] && exit $1; exit $2; }; '
    + "".join(f"""trap '_stop $? {128 + n} "$BASH_COMMAND"' {n:d}; """ for n in FORWARDED[:3])
    + "trap : USR1 USR2; "
)
"""Makes bash wait for the step that was signalled, and then stop with that step's code.

That is 0 only after the last step: a run that left steps out has not succeeded."""


@contextmanager
def blocked() -> Iterator[None]:
    """A process started meanwhile keeps them blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (*FORWARDED, signal.SIGQUIT))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Forwarder:
    def __init__(self, to_steps: bool) -> None:
        self.received: list[int] = []
        self._ending: list[int] = []
        self._to_steps, self.pid = to_steps, 0

    def __enter__(self) -> Self:
        # What `nohup` ignores stays ignored.
        heeded = [n for n in FORWARDED if (n, signal.getsignal(n)) != _NOHUP]
        self._previous = {number: signal.signal(number, self._receive) for number in heeded}
        return self

    def __exit__(self, *error: object) -> None:
        self.pid = 0
        # A script dies at once, while the program that it started may still be saving.
        deadline = time.monotonic() + SAVING_SECONDS
        while any(map(is_running, self._ending)) and time.monotonic() < deadline:
            time.sleep(0.05)
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def to(self, pid: int) -> None:
        early, self.pid = list(self.received), pid
        for number in early:
            self.send(number)

    def send(self, number: int) -> None:
        if pid := self.pid:
            steps = list(_steps(pid)) if self._to_steps else []
            self._ending += steps if number not in (signal.SIGUSR1, signal.SIGUSR2) else ()
            for target in [pid, *steps]:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, number)

    def _receive(self, number: int, frame: object) -> None:
        self.received.append(number)
        if number != signal.SIGINT or not _in_foreground():  # A terminal has told the job itself.
            self.send(number)


_NOHUP = (signal.SIGHUP, signal.SIG_IGN)


def _steps(shell: int) -> Iterator[int]:
    """What a shell and the shells within it have started, but not those programs' own workers."""
    for child in children_of(shell):
        yield child
        yield from _steps(child) if is_shell(child) else ()


def _in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False
