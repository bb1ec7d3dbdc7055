"""Runs a container in the foreground, and stops it when the service says so."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from silo.client.containers import ContainerSession
from silo.cluster.cache.root import Cached, Root
from silo.cluster.job import runtimes
from silo.cluster.job.mount import DATA, Job, execute, hidden_in
from silo.cluster.job.signals import Forwarder
from silo.cluster.process import await_all, children_of, is_running, signal_all
from silo.cluster.ticker import every
from silo.model.containers import ContainerInfo
from silo.model.errors import Conflict, SiloError

RENEW_SECONDS = 2
GRACE_SECONDS = 10


class Running:
    def __init__(self, root: Root, session: ContainerSession, container: ContainerInfo) -> None:
        self.container = container
        self._root, self._session = root, session
        self._name, self._runtime = f"silo-{session.id}", ""
        self._signals = Forwarder()
        self._at_prompt = False

    def run(self, cached: Cached, command: Sequence[str], runtime: str | None) -> int:
        self._at_prompt = not command
        variables = {"DATA_DIR": DATA, "SILO_CONTAINER": self.container.name}
        if image := self.container.image:
            self._runtime = runtimes.installed(runtime, image)
            command = runtimes.command(self._runtime, image, self._name, cached.data, command)
            job = Job(command, variables)
        elif runtime:
            raise Conflict(f"{self.container.name!r} has no image to run under {runtime}.")
        else:
            command = command or [os.environ.get("SHELL") or "sh"]
            job = Job(command, variables, {DATA: cached.data}, hidden=hidden_in(self._root))
        return execute(job, self._signals)

    def renew(self) -> None:
        """While the service is down this fails, and the container runs on."""
        if self._session.renew().stop and (pid := self._signals.pid):
            if self._runtime in runtimes.ENGINES:
                subprocess.run([self._runtime, "stop", self._name], stdout=subprocess.DEVNULL)
            else:
                # A shell at its prompt ignores TERM.
                _end(pid, signal.SIGHUP if self._at_prompt else signal.SIGTERM)


@contextmanager
def started(root: Root, session: ContainerSession, wanted: ContainerInfo) -> Iterator[Running]:
    if (here := root.bound()).cluster != wanted.cluster_id:
        raise Conflict(
            f"{wanted.name!r} is on the cluster {wanted.cluster!r}, and this is {here.name!r}. "
            "Start it there."
        )
    running = Running(root, session, session.start(os.uname().nodename))
    try:
        with every(RENEW_SECONDS, running.renew):
            yield running
    finally:
        with suppress(SiloError):  # Then its lease runs out instead.
            session.end()


def _end(top: int, politely: signal.Signals) -> None:
    family = [top]
    for pid in family:
        family += children_of(pid)
    signal_all(family, politely)
    await_all(family, GRACE_SECONDS)
    signal_all(filter(is_running, family), signal.SIGKILL)
