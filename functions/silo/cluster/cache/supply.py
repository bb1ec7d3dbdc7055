"""Gets a job the caches that it names, with whatever this account and machine have."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from silo.cluster.cache.holds import holding
from silo.cluster.cache.root import Cached, Root
from silo.model.errors import Conflict, NotFound, SiloError, Unauthorized, Unavailable
from silo.model.names import Ref, is_id

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.cluster.cache.keeper import Keeper, Pulled
    from silo.model.clusters import CacheInfo

Progress = Callable[[str, str, int, int | None], None]
"""Takes what is moving, its state, and the bytes done out of how many."""
TRIES = 3
HEARTBEAT_SECONDS = 35


@dataclass
class Supply:
    root: Root
    org: str | None
    say: Callable[[str], None]
    progress: Progress
    offline: bool = False

    def join_cluster(self) -> None:
        """On a one-person box, the first run makes the root."""
        if not self.root.binding() and self._is_keeper() and self._silo:
            with self._keeper(self._silo) as keeper:
                keeper.check_in()

    def resolve(self, text: str) -> str:
        """The dataset's id and a version number. Without the service, the newest one cached."""
        ref = Ref.parse(text)
        if ref.version and is_id(ref.name):  # A name may have passed to another dataset.
            with suppress(SiloError):
                return self.root.find(text, self.org).label.ref
        if self._silo:
            try:
                return self._stored(self._silo, text)
            except Unavailable as error:
                self.say(str(error))
                self._silo = None
        label = self.root.find(text, self.org).label
        if not ref.version:
            self.say(f"Working offline, so {text!r} is {label}, the newest version cached here.")
        return label.ref

    def hold(self, ref: str, purpose: str, holds: ExitStack) -> Cached:
        """Asks for the cache and waits, if it is not here."""
        for _ in range(TRIES):
            try:
                cached = self.root.find(ref)
                holds.enter_context(holding(cached, purpose))
                return cached
            except NotFound:
                if not self._silo:
                    raise
            cache = self._fetch(self._silo, ref)
        raise SiloError(
            f"{cache.label} is available on {cache.cluster!r}, but you cannot read it in "
            f"{self.root.path}. "
            + (f"Ask to join the Unix group {cache.group!r}." if cache.group else "Try again.")
        )

    def pull(self, silo: "Silo", text: str) -> tuple["CacheInfo", "Pulled"]:
        """Fills the cache in this process, which takes the cluster's token."""
        with self._keeper(silo) as keeper:
            orders = keeper.check_in()
            keeper.delete(orders.withdrawn)
            [cache] = silo.caches.add(text, [orders.cluster.id])
            if cache.manifest is None:
                [cache] = silo.caches.add(self._stored(silo, cache.ref), [orders.cluster.id])
            return cache, keeper.provide(
                cache, lambda state, done: self.progress(cache.label, state, done, cache.bytes)
            )

    def carry_out(self, silo: "Silo", cluster: str) -> bool:
        """Deletes what is withdrawn from `cluster`, if we can. True if nothing is left."""
        binding = self.root.binding()
        if not (binding and binding.cluster == cluster and self._is_keeper()):
            return False
        with self._keeper(silo) as keeper:
            return not keeper.delete(keeper.check_in().withdrawn)

    @cached_property
    def _silo(self) -> "Silo | None":
        from silo.client import Silo

        with suppress(Unauthorized):
            return None if self.offline else Silo(org=self.org)
        return None

    def _is_keeper(self) -> bool:
        ours = not self.root.path.exists() or self.root.path.stat().st_uid == os.geteuid()
        return ours and bool(os.environ.get("SILO_CLUSTER_TOKEN"))

    @contextmanager
    def _keeper(self, silo: "Silo") -> Iterator["Keeper"]:
        from silo.cluster.cache.keeper import Keeper

        own = os.umask(0o022)
        try:
            yield Keeper(self.root, silo.api.url)
        finally:
            os.umask(own)  # The keeper's is for caches. A job's files get the user's.

    def _stored(self, silo: "Silo", text: str) -> str:
        dataset = silo.results.or_dataset(text)
        if dataset.state != "stored":
            dataset = silo.datasets.wait(
                dataset, lambda d: self.progress(d.label, d.state, d.bytes_done, d.bytes)
            )
        if dataset.state != "stored":
            raise Conflict(f"{dataset.label} is {dataset.state}, not stored. {dataset.error or ''}")
        return dataset.ref

    def _fetch(self, silo: "Silo", ref: str) -> "CacheInfo":
        if self._is_keeper():
            return self.pull(silo, ref)[0]
        [cache] = asked = silo.caches.add(ref, [self.root.bound().cluster])
        if cache.state == "available":
            self._await_agent(cache)
        elif cache.cluster_state != "live":
            self.say(cache.no_agent)
        [cache] = silo.caches.wait(
            asked, lambda c: self.progress(c.label, c.state, c.bytes_done, c.bytes)
        )
        if cache.state != "available":
            raise SiloError(cache.standing)
        return cache

    def _await_agent(self, cache: "CacheInfo") -> None:
        """The disk has lost it, or NFS has yet to show it. The next heartbeat mends the first."""
        folder, deadline = self.root.folder(cache.dataset), time.monotonic() + HEARTBEAT_SECONDS
        while time.monotonic() < deadline and not self.root.get(cache.dataset, cache.version):
            if folder.exists() and not os.access(folder, os.R_OK):
                return
            self.progress(cache.label, "waiting for the agent", 0, cache.bytes)
            time.sleep(0.2)
