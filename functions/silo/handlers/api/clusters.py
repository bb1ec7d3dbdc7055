from silo.handlers.api.app import app
from silo.handlers.api.callers import ClusterAgent, OrgMember, Paged
from silo.model.base import Page
from silo.model.clusters import CacheInfo, ClusterInfo, Orders
from silo.service import agents, caches, clusters


@app.post("/v1/clusters", summary="Register a cluster")
def register_cluster(actor: OrgMember, request: clusters.NewCluster) -> ClusterInfo:
    return clusters.register(actor, request)


@app.get("/v1/clusters", summary="List the clusters")
def list_clusters(actor: OrgMember, paging: Paged) -> Page[ClusterInfo]:
    return clusters.list_clusters(actor, paging)


@app.get("/v1/cluster", summary="Find a cluster by name or id")
def show_cluster(actor: OrgMember, name: str) -> ClusterInfo:
    return clusters.describe(clusters.find(actor, name))


@app.post("/v1/clusters/<cluster_id>/token", summary="Replace a cluster's token")
def rotate_cluster_token(actor: OrgMember, cluster_id: str) -> ClusterInfo:
    return clusters.rotate(actor, cluster_id)


@app.delete("/v1/clusters/<cluster_id>/token", summary="Revoke a cluster's token")
def revoke_cluster_token(actor: OrgMember, cluster_id: str) -> ClusterInfo:
    return clusters.revoke(actor, cluster_id)


@app.post("/v1/caches", summary="Ask for a version on some clusters")
def add_caches(actor: OrgMember, request: caches.NewCaches) -> list[CacheInfo]:
    return caches.add(actor, request)


@app.get("/v1/clusters/<cluster_id>/caches", summary="List a cluster's caches")
def list_caches(actor: OrgMember, cluster_id: str, paging: Paged) -> Page[CacheInfo]:
    return caches.list_caches(actor, cluster_id, paging)


@app.get("/v1/clusters/<cluster_id>/caches/<version_id>", summary="Follow one cache")
def show_cache(actor: OrgMember, cluster_id: str, version_id: str) -> CacheInfo:
    return caches.show(actor, cluster_id, version_id)


@app.post("/v1/agent/heartbeat", summary="Say that a cluster is alive, and get its orders")
def heartbeat(agent: ClusterAgent, request: agents.Heartbeat) -> Orders:
    return agents.heartbeat(agent, request)


@app.put("/v1/agent/caches/<version_id>", summary="Report a cache's state")
def report_cache(agent: ClusterAgent, version_id: str, request: agents.Report) -> CacheInfo:
    return agents.report(agent, version_id, request)
