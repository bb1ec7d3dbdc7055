"""The account that owns a root and its cluster's token. Only it fills the root."""

import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from silo.client.agents import AgentApi
from silo.client.api import Api
from silo.client.login import full_url, saved_login
from silo.cluster.claim import claim
from silo.cluster.fill import fill
from silo.cluster.root import Binding, Root
from silo.cluster.ticker import every
from silo.model.clusters import CacheInfo, Orders
from silo.model.errors import SiloError, Unauthorized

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
        os.umask(0o022)  # Other users' jobs read these files, whatever this account prefers.
        root.folder("").mkdir(parents=True, exist_ok=True)

    def check_in(self) -> Orders:
        orders = self.service.heartbeat(shutil.disk_usage(self.root.path).free)
        cluster = orders.cluster
        self.root.bind(Binding(url=self.service.api.url, cluster=cluster.id, name=cluster.name))
        return orders

    def provide(self, cache: CacheInfo, watch: Watch) -> Pulled:
        """Makes the cache available, or waits for whoever is doing so, and tells the service."""
        folder, fetched = self.root.folder(cache.dataset), 0
        folder.mkdir(parents=True, exist_ok=True)
        if not self.root.get(cache.dataset, cache.version):
            claims = folder / f".claim-{cache.version}"
            with claim(claims, lambda holder: watch(f"waiting for {holder}", 0)) as still_ours:
                if not self.root.get(cache.dataset, cache.version):
                    fetched = self._fill(cache, watch, still_ours)
        elif cache.state != "available":
            self.service.report(cache, "available", bytes_done=cache.bytes)
        watch("available", cache.bytes)
        return Pulled(
            str(folder / str(cache.version) / "data"), cache.dataset, cache.version, fetched
        )

    def _fill(self, cache: CacheInfo, watch: Watch, still_ours: Callable[[], None]) -> int:
        done, counting = 0, threading.Lock()

        def advance(count: int) -> None:
            nonlocal done
            with counting:
                done += count
                watch("downloading", done)

        def report() -> None:
            self.service.report(cache, "downloading", bytes_done=done)

        report()
        try:
            with every(REPORT_SECONDS, report):
                fetched = fill(self.root, cache, self.service.open(cache), advance, still_ours)
        except (SiloError, OSError) as error:
            with suppress(SiloError):
                still_ours()
                self.service.report(cache, "failed", bytes_done=done, error=str(error)[:4000])
            raise
        self.service.report(cache, "available", bytes_done=cache.bytes, bytes_fetched=fetched)
        return fetched


def _known_url(root: Root) -> str:
    if known := root.binding() or saved_login():
        return known.url
    raise Unauthorized("Set SILO_URL to the service's address.")
