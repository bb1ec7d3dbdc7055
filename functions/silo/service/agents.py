"""What an agent may ask and say."""

from typing import Literal

from pydantic import BaseModel, Field

from silo.aws.writes import Update
from silo.model.base import now
from silo.model.clusters import FILLING, WANTED, Cache, CacheInfo, Orders
from silo.model.errors import Conflict
from silo.service import caches, clusters, links
from silo.service.access import Agent

BUSY_SECONDS = 2
SEEN_PRECISION = 20


class Heartbeat(BaseModel, extra="forbid"):
    bytes_free: int = Field(ge=0, lt=1 << 63)


class Report(BaseModel, extra="forbid"):
    state: Literal["downloading", "available", "failed"]
    bytes_done: int = Field(0, ge=0, lt=1 << 63)
    bytes_fetched: int = Field(0, ge=0, lt=1 << 63)
    error: str | None = Field(None, max_length=4000)


def heartbeat(agent: Agent, request: Heartbeat) -> Orders:
    cloud, cluster = agent.cloud, agent.cluster
    if now() - (cluster.seen_at or 0) >= SEEN_PRECISION:
        cloud.table.write(Update(cluster, set={"seen_at": now(), "bytes_free": request.bytes_free}))
    wanted = [c for c in cloud.table.query(Cache, cluster=cluster.id) if c.state in WANTED]
    ready = [c for c in wanted if c.bytes_lacking is not None or c.state != "queued"]
    idle = cloud.settings.heartbeat_seconds
    return Orders(
        cluster=clusters.describe(cluster),
        wanted=caches.describe_all(cloud, cluster, ready),
        next_in=min(idle, BUSY_SECONDS) if any(c.state in FILLING for c in wanted) else idle,
    )


def report(agent: Agent, version_id: str, request: Report) -> CacheInfo:
    cloud, cluster = agent.cloud, agent.cluster
    version, _ = links.readable(agent, version_id)
    key = {"cluster": cluster.id, "dataset": version.dataset, "version": version.id}
    changes = request.model_dump(exclude={"state"})
    cache = cloud.table.get(Cache, **key)
    if not (cache and caches.move(cloud, cache, request.state, changes, {"state": WANTED})):
        raise Conflict("This cache is no longer wanted. Ask again with `silo cache add`.")
    return caches.describe_all(cloud, cluster, cloud.table.get_many(Cache, [key]))[0]
