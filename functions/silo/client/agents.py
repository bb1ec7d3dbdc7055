"""The calls that a cluster's token allows."""

from dataclasses import dataclass

from silo.client.api import Api
from silo.client.remote import RemoteVersion
from silo.model.clusters import CacheInfo, CacheState, Orders


@dataclass(frozen=True)
class AgentApi:
    api: Api

    def heartbeat(self, bytes_free: int) -> Orders:
        return self.api.call("POST", "/agent/heartbeat", Orders, {"bytes_free": bytes_free})

    def report(self, cache: CacheInfo, state: CacheState, **details: object) -> CacheInfo:
        path = f"/agent/caches/{cache.version_id}"
        return self.api.call("PUT", path, CacheInfo, {"state": state, **details})

    def open(self, cache: CacheInfo) -> RemoteVersion:
        return RemoteVersion(self.api, cache.version_id)
