"""The account that owns a root and its cluster's token. Only it fills and evicts."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from silo.client.agents import AgentApi
from silo.client.api import Api
from silo.client.login import full_url, saved_login
from silo.cluster.cache import removal, usage
from silo.cluster.cache.claim import claim
from silo.cluster.cache.fill import fill
from silo.cluster.cache.readers import admit
from silo.cluster.cache.room import Room
from silo.cluster.cache.root import Binding, Root
from silo.cluster.cache.throttle import Throttle, ThrottledPacks
from silo.cluster.ticker import every
from silo.model.clusters import CacheInfo, ClusterInfo, Orders, Withdrawal
from silo.model.errors import Conflict, NotFound, SiloError, Unauthorized

REPORT_SECONDS = 1
Watch = Callable[[str, int], None]
"""Takes a state in words and the bytes done. It may raise to stop the fill."""


@dataclass(frozen=True)
class Pulled:
    path: str
    dataset: str
    version: int
    bytes_fetched: int


class Keeper:
    def __init__(self, root: Root, url: str | None = None, token: str | None = None) -> None:
        token = token or os.environ.get("SILO_CLUSTER_TOKEN")
        if not token:
            raise Unauthorized("Set SILO_CLUSTER_TOKEN to the token from `silo cluster register`.")
        url = url or os.environ.get("SILO_URL") or _known_url(root)
        self.root, self.service = root, AgentApi(Api(full_url(url), token))
        self.throttle = Throttle()
        self._orders: Orders | None = None
        os.umask(0o022)  # Other users' jobs read these files, whatever this account prefers.
        root.datasets.mkdir(parents=True, exist_ok=True)

    def check_in(self, as_agent: bool = False) -> Orders:
        """Gets the service's orders, and carries out those that take no time."""
        self.root.datasets.mkdir(parents=True, exist_ok=True)
        self._orders = orders = self.service.heartbeat(self._disk(), as_agent)
        self.throttle.rate = orders.cluster.bandwidth
        self._bind(orders.cluster)
        self.refuse(orders.withdrawn)
        for cache in orders.wanted:
            with suppress(SiloError, OSError):  # A fill says why, to whoever asked for it.
                admit(self.root.folder(cache.dataset), cache)
            if cache.state == "available" and not self.root.get(cache.dataset, cache.version):
                with suppress(Conflict, NotFound):
                    self.service.report(cache, "queued", bytes_done=0)
        return orders

    def room(self) -> Room:
        return Room(self.root, self.service, self._orders or self.check_in())

    def refuse(self, withdrawn: Iterable[Withdrawal]) -> None:
        for which in withdrawn:
            tree = self.root.tree(which.dataset, which.version)
            if tree and tree.label.version_id == which.version_id:
                removal.mark(tree, close=self.root.bound().shared)

    def delete(self, withdrawn: Iterable[Withdrawal]) -> list[Withdrawal]:
        """Deletes what `refuse` has marked. Returns those that a running job still holds."""
        left = []
        for which in withdrawn:
            if self.root.folder(which.dataset).exists():
                with claim(self.root.claims(which.dataset, which.version), lambda holder: None):
                    if not removal.remove(self.root, which):
                        left.append(which)
                        continue
            with suppress(Unauthorized):
                self.service.removed(which)
        return left

    def provide(self, cache: CacheInfo, watch: Watch) -> Pulled:
        """Makes the cache available, or waits for whoever is doing so, and tells the service."""
        place, fetched = (cache.dataset, cache.version), None
        if not self.root.get(*place):
            self.root.folder(cache.dataset).mkdir(0o700, parents=True, exist_ok=True)
            claims = self.root.claims(*place)
            with claim(claims, lambda holder: watch(f"waiting for {holder}", 0)) as still_ours:
                if not self.root.get(*place):
                    with self._reporting_failure(cache, still_ours):
                        fetched = self._fill(cache, watch, still_ours)
                    done = {"bytes_done": cache.bytes, "bytes_fetched": fetched}
                    self.service.report(cache, "available", **done, disk=self._disk())
        if fetched is None and cache.state != "available":
            with self._reporting_failure(cache, lambda: None):
                admit(self.root.folder(cache.dataset), cache)
            self.service.report(cache, "available", bytes_done=cache.bytes)
        watch("available", cache.bytes)
        data = self.root.folder(cache.dataset) / str(cache.version) / "data"
        return Pulled(str(data), *place, fetched or 0)

    def _fill(self, cache: CacheInfo, watch: Watch, still_ours: Callable[[], None]) -> int:
        done, counting, refusals = 0, threading.Lock(), list[SiloError]()

        def advance(count: int) -> None:
            nonlocal done
            with counting:
                if refusals:
                    raise refusals[0]
                done += count
                watch("downloading", done)

        def report() -> None:
            try:
                self.service.report(cache, "downloading", bytes_done=done)
            except (Conflict, NotFound, Unauthorized) as refusal:
                refusals.append(refusal)

        remote = self.service.open(cache)  # Which also proves that the cache is still wanted.
        admit(self.root.folder(cache.dataset), cache)
        if tree := self.root.tree(cache.dataset, cache.version):
            removal.unmark(tree)
            return 0
        packs = ThrottledPacks(remote, self.throttle)
        with every(REPORT_SECONDS, report):
            return fill(self.room(), cache, remote.get, packs, advance, still_ours)

    @contextmanager
    def _reporting_failure(
        self, cache: CacheInfo, still_ours: Callable[[], None]
    ) -> Iterator[None]:
        try:
            yield
        except (SiloError, OSError) as error:
            with suppress(SiloError, OSError):
                still_ours()
                self.service.report(cache, "failed", error=str(error)[:4000])
            raise

    def _bind(self, cluster: ClusterInfo) -> None:
        self.root.bind(
            Binding(
                url=self.service.api.url,
                cluster=cluster.id,
                name=cluster.name,
                org=cluster.org,
                shared=cluster.shared,
                results_root=cluster.results_root,
            )
        )
        with suppress(OSError):  # A site's own results root may be there, or not ours to make.
            self.root.results().mkdir(parents=True)
            self.root.results().chmod(0o1777)

    def _disk(self) -> dict[str, object]:
        used = usage.total(self.root)
        return {
            "root": str(self.root.path),
            "bytes_free": shutil.disk_usage(self.root.path).free,
            "bytes_used": used.bytes,
            "inodes_used": used.inodes,
        }


def _known_url(root: Root) -> str:
    if known := root.binding() or saved_login():
        return known.url
    raise Unauthorized("Set SILO_URL to the service's address.")
