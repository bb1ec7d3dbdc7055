"""Passing signals on to a job, so that it can save its work."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from silo.cluster.process import await_all, children_of, is_shell, signal_all

ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
FORWARDED = (*ENDING, signal.SIGUSR1, signal.SIGUSR2)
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
    + "".join(f"""trap '_stop $? {128 + n} "$BASH_COMMAND"' {n:d}; """ for n in ENDING)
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
    """While it is entered, this process's signals go to a job."""

    def __init__(self, to_steps: bool = False) -> None:
        """`to_steps` is for a shell: the step that it is running gets them too."""
        self.pid = 0
        self.received: list[int] = []
        self._to_steps = to_steps
        self._ending_steps: list[int] = []

    def __enter__(self) -> Self:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        heeded = [n for n in FORWARDED if not (under_nohup and n == signal.SIGHUP)]
        self._previous = {number: signal.signal(number, self._receive) for number in heeded}
        return self

    def __exit__(self, *error: object) -> None:
        self.pid = 0
        # A script dies at once, while the program that it started may still be saving.
        await_all(self._ending_steps, SAVING_SECONDS)
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def attach(self, pid: int) -> None:
        """The job also gets what arrived while it was starting."""
        early, self.pid = list(self.received), pid
        for number in early:
            self._send(number)

    def _send(self, number: int) -> None:
        if pid := self.pid:
            steps = list(_steps(pid)) if self._to_steps else []
            if number in ENDING:
                self._ending_steps += steps
            signal_all([pid, *steps], number)

    def _receive(self, number: int, frame: object) -> None:
        self.received.append(number)
        if number != signal.SIGINT or not _in_foreground():  # A terminal has told the job itself.
            self._send(number)


def _steps(shell: int) -> Iterator[int]:
    """What a shell and the shells within it have started, but not those programs' own workers."""
    for child in children_of(shell):
        yield child
        if is_shell(child):
            yield from _steps(child)


def _in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False
