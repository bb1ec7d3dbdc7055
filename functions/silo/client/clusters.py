"""Clusters, and the caches on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from silo.client.api import Api, poll
from silo.model.clusters import FILLING, CacheInfo, ClusterInfo


@dataclass(frozen=True)
class Clusters:
    _api: Api

    def register(self, name: str) -> ClusterInfo:
        """The reply holds the cluster's token, which is never shown again."""
        return self._api.call("POST", "/clusters", ClusterInfo, {"name": name})

    def get(self, name: str) -> ClusterInfo:
        return self._api.call("GET", "/cluster", ClusterInfo, name=name)

    def list(self) -> Iterator[ClusterInfo]:
        return self._api.pages("/clusters", ClusterInfo)

    def rotate(self, name: str) -> ClusterInfo:
        return self._api.call("POST", f"/clusters/{self.get(name).id}/token", ClusterInfo)

    def revoke(self, name: str) -> ClusterInfo:
        return self._api.call("DELETE", f"/clusters/{self.get(name).id}/token", ClusterInfo)


@dataclass(frozen=True)
class Caches:
    _api: Api

    def add(self, dataset: str, clusters: Sequence[str]) -> Sequence[CacheInfo]:
        request = {"dataset": dataset, "clusters": clusters}
        return self._api.call("POST", "/caches", list[CacheInfo], request)

    def list(self, cluster: str | None = None) -> Iterator[CacheInfo]:
        clusters = Clusters(self._api)
        for each in [clusters.get(cluster)] if cluster else clusters.list():
            yield from self._api.pages(f"/clusters/{each.id}/caches", CacheInfo)

    def wait(
        self, caches: Sequence[CacheInfo], watch: Callable[[CacheInfo], None] = lambda state: None
    ) -> Sequence[CacheInfo]:
        """Returns the caches once all have ended. Check each `state`: some may have failed."""
        for states in poll(
            caches, self._refresh, lambda now: all(c.state not in FILLING for c in now)
        ):
            for cache in states:
                watch(cache)
        return states

    def _refresh(self, caches: Sequence[CacheInfo]) -> Sequence[CacheInfo]:
        return [
            self._api.call("GET", f"/clusters/{c.cluster_id}/caches/{c.version_id}", CacheInfo)
            if c.state in FILLING
            else c
            for c in caches
        ]
