"""The calls that a cluster's token allows."""

from collections.abc import Mapping
from dataclasses import dataclass

from silo.client.api import Api
from silo.client.remote import RemoteVersion
from silo.model.clusters import CacheInfo, CacheState, Orders, Withdrawal


@dataclass(frozen=True)
class AgentApi:
    api: Api

    def heartbeat(self, disk: Mapping[str, object], has_agent: bool) -> Orders:
        return self.api.call("PUT", "/agent/heartbeat", Orders, {**disk, "has_agent": has_agent})

    def last_orders(self) -> list[Withdrawal]:
        """What to delete, now that the token is revoked."""
        return self.api.call("GET", "/agent/withdrawals", list[Withdrawal])

    def report(self, cache: CacheInfo, state: CacheState, **details: object) -> CacheInfo:
        path = f"/agent/caches/{cache.version_id}"
        return self.api.call("PUT", path, CacheInfo, {"state": state, **details})

    def evict(self, which: Withdrawal) -> None:
        """Raises `Conflict` if the cache is pinned."""
        self._withdrawal("PUT", which)

    def removed(self, which: Withdrawal) -> None:
        self._withdrawal("DELETE", which)

    def open(self, cache: CacheInfo) -> RemoteVersion:
        return RemoteVersion(self.api, cache.version_id)

    def _withdrawal(self, method: str, which: Withdrawal) -> None:
        path = f"/agent/withdrawals/{which.version_id}"
        self.api.call(method, path, Withdrawal, dataset=which.dataset)
