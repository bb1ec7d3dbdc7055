"""Clusters, and the caches on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from silo.client.api import Api, poll
from silo.model.clusters import FILLING, CacheInfo, ClusterInfo, Places, Transfer
from silo.model.names import is_id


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
        return self._api.call("POST", f"{_path(self._api, name)}/token", ClusterInfo)

    def revoke(self, name: str) -> ClusterInfo:
        """Also withdraws the cluster's private caches."""
        return self._api.call("DELETE", f"{_path(self._api, name)}/token", ClusterInfo)

    def remove(self, name: str) -> ClusterInfo:
        """Revokes it, and frees its name."""
        return self._api.call("DELETE", _path(self._api, name), ClusterInfo)

    def configure(self, name: str, **settings: int | str | None) -> ClusterInfo:
        """Takes `max_bytes`, `max_inodes`, `bandwidth` and `results_root`. None clears one."""
        return self._api.call("PATCH", _path(self._api, name), ClusterInfo, settings)

    def share(self, name: str, org: str, group: str | None = None) -> ClusterInfo:
        request = {"org": org, "group": group}
        return self._api.call("PUT", f"{_path(self._api, name)}/shares", ClusterInfo, request)

    def unshare(self, name: str, org: str) -> ClusterInfo:
        return self._api.call("DELETE", f"{_path(self._api, name)}/shares", ClusterInfo, guest=org)


@dataclass(frozen=True)
class Caches:
    _api: Api

    def add(
        self, dataset: str, clusters: Sequence[str], *, follow: bool = False, pin: bool = False
    ) -> Sequence[CacheInfo]:
        """With `follow`, each later version is asked for too."""
        request = {"dataset": dataset, "clusters": clusters, "follow": follow, "pin": pin}
        return self._api.call("POST", "/caches", list[CacheInfo], request)

    def transfers(self, dataset: str) -> Sequence[Transfer]:
        """What each cluster would have to fetch."""
        return self._api.call("GET", "/transfers", list[Transfer], dataset=dataset)

    def locate(self, dataset: str) -> Places:
        return self._api.call("GET", "/places", Places, dataset=dataset)

    def pin(self, dataset: str, cluster: str) -> Sequence[CacheInfo]:
        return self._change("PUT", "pins", dataset, cluster)

    def unpin(self, dataset: str, cluster: str) -> Sequence[CacheInfo]:
        return self._change("DELETE", "pins", dataset, cluster)

    def remove(self, dataset: str, cluster: str) -> Sequence[CacheInfo]:
        """The files are deleted once no run holds them."""
        return self._change("DELETE", "caches", dataset, cluster)

    def following(self, dataset: str) -> Sequence[str]:
        return self._api.call("GET", "/follows", list[str], dataset=dataset)

    def unfollow(self, dataset: str, cluster: str) -> Sequence[str]:
        path = f"{_path(self._api, cluster)}/follows"
        return self._api.call("DELETE", path, list[str], dataset=dataset)

    def list(self, cluster: str | None = None) -> Iterator[CacheInfo]:
        path = f"{_path(self._api, cluster)}/caches" if cluster else "/caches"
        return self._api.pages(path, CacheInfo)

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

    def _change(self, method: str, part: str, dataset: str, cluster: str) -> Sequence[CacheInfo]:
        path = f"{_path(self._api, cluster)}/{part}"
        return self._api.call(method, path, list[CacheInfo], dataset=dataset)

    def _refresh(self, caches: Sequence[CacheInfo]) -> Sequence[CacheInfo]:
        return [
            self._api.call("GET", f"/clusters/{c.cluster_id}/caches/{c.version_id}", CacheInfo)
            if c.state in FILLING
            else c
            for c in caches
        ]


def _path(api: Api, cluster: str) -> str:
    return f"/clusters/{cluster if is_id(cluster) else Clusters(api).get(cluster).id}"
