from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import ClusterAgent, FormerAgent
from silo.handlers.runtime import cloud
from silo.model.clusters import CacheInfo, ClusterInfo, Orders, Withdrawal
from silo.service.fleet import agents, clusters

router = Router()


@router.get("/v1/agent/cluster", summary="Say which cluster a token is for")
def own_cluster(agent: ClusterAgent) -> ClusterInfo:
    return clusters.describe(agent.cluster)


@router.put("/v1/agent/heartbeat", summary="Say that a cluster is alive, and get its orders")
def heartbeat(agent: ClusterAgent, request: agents.Heartbeat) -> Orders:
    return agents.heartbeat(agent, request)


@router.put("/v1/agent/caches/<version_id>", summary="Report a cache's state")
def report_cache(agent: ClusterAgent, version_id: str, request: agents.Report) -> CacheInfo:
    return agents.report(agent, version_id, request)


@router.put("/v1/agent/withdrawals/<version_id>", summary="Ask to evict a cache")
def evict_cache(agent: ClusterAgent, version_id: str, dataset: str) -> Withdrawal:
    return agents.evict(agent, dataset, version_id)


@router.delete("/v1/agent/withdrawals/<version_id>", summary="Say that a cache's files are gone")
def confirm_removal(agent: ClusterAgent, version_id: str, dataset: str) -> Withdrawal:
    return agents.removed(agent, dataset, version_id)


@router.get("/v1/agent/withdrawals", summary="With a revoked cluster token: learn what to delete")
def last_orders(token: FormerAgent) -> list[Withdrawal]:
    return agents.last_orders(cloud(), token)
