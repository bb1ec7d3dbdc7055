from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember, Paged
from silo.model.base import Page
from silo.model.clusters import CacheInfo, ClusterInfo, Places, Transfer
from silo.service.fleet import cache_requests, clusters, dispatch

router = Router()


@router.post("/v1/clusters", summary="Register a cluster")
def register_cluster(actor: OrgMember, request: clusters.NewCluster) -> ClusterInfo:
    return clusters.register(actor, request)


@router.get("/v1/clusters", summary="List the clusters")
def list_clusters(actor: OrgMember, paging: Paged) -> Page[ClusterInfo]:
    return clusters.list_clusters(actor, paging)


@router.get("/v1/cluster", summary="Find a cluster by name or id")
def show_cluster(actor: OrgMember, name: str) -> ClusterInfo:
    return clusters.show(actor, name)


@router.post("/v1/clusters/<cluster_id>/token", summary="Rotate a cluster's token")
def rotate_cluster_token(actor: OrgMember, cluster_id: str) -> ClusterInfo:
    return clusters.rotate(actor, cluster_id)


@router.delete("/v1/clusters/<cluster_id>/token", summary="Revoke a cluster's token")
def revoke_cluster_token(actor: OrgMember, cluster_id: str) -> ClusterInfo:
    return clusters.revoke(actor, cluster_id)


@router.patch("/v1/clusters/<cluster_id>", summary="Change a cluster's budgets and other settings")
def configure_cluster(actor: OrgMember, cluster_id: str, request: clusters.Settings) -> ClusterInfo:
    return clusters.configure(actor, cluster_id, request)


@router.delete("/v1/clusters/<cluster_id>", summary="Revoke a cluster, and free its name")
def remove_cluster(actor: OrgMember, cluster_id: str) -> ClusterInfo:
    return clusters.remove(actor, cluster_id)


@router.put("/v1/clusters/<cluster_id>/shares", summary="Share a cluster, or set a Unix group")
def share_cluster(actor: OrgMember, cluster_id: str, request: clusters.Share) -> ClusterInfo:
    return clusters.share(actor, cluster_id, request)


@router.delete("/v1/clusters/<cluster_id>/shares", summary="Stop sharing a cluster")
def unshare_cluster(actor: OrgMember, cluster_id: str, guest: str) -> ClusterInfo:
    return clusters.unshare(actor, cluster_id, guest)


@router.get("/v1/transfers", summary="Size a version's transfer to each cluster, before asking")
def size_transfers(actor: OrgMember, dataset: str) -> list[Transfer]:
    return dispatch.transfers(actor, dataset)


@router.get("/v1/places", summary="Show every place that a version is")
def locate_dataset(actor: OrgMember, dataset: str) -> Places:
    return cache_requests.locate(actor, dataset)


@router.post("/v1/caches", summary="Ask for a version on some clusters")
def add_caches(actor: OrgMember, request: cache_requests.NewCaches) -> list[CacheInfo]:
    return cache_requests.add(actor, request)


@router.get("/v1/caches", summary="List the caches on every cluster")
def list_all_caches(actor: OrgMember, paging: Paged) -> Page[CacheInfo]:
    return cache_requests.list_all(actor, paging)


@router.get("/v1/clusters/<cluster_id>/caches", summary="List a cluster's caches")
def list_caches(actor: OrgMember, cluster_id: str, paging: Paged) -> Page[CacheInfo]:
    return cache_requests.list_caches(actor, cluster_id, paging)


@router.get("/v1/clusters/<cluster_id>/caches/<version_id>", summary="Show one cache")
def show_cache(actor: OrgMember, cluster_id: str, version_id: str) -> CacheInfo:
    return cache_requests.show(actor, cluster_id, version_id)


@router.delete("/v1/clusters/<cluster_id>/caches", summary="Take a dataset off a cluster")
def remove_caches(actor: OrgMember, cluster_id: str, dataset: str) -> list[CacheInfo]:
    return cache_requests.remove(actor, cluster_id, dataset)


@router.put("/v1/clusters/<cluster_id>/pins", summary="Keep a cache from being evicted")
def pin_cache(actor: OrgMember, cluster_id: str, dataset: str) -> list[CacheInfo]:
    return cache_requests.pin(actor, cluster_id, dataset)


@router.delete("/v1/clusters/<cluster_id>/pins", summary="Let a dataset's caches be evicted")
def unpin_caches(actor: OrgMember, cluster_id: str, dataset: str) -> list[CacheInfo]:
    return cache_requests.pin(actor, cluster_id, dataset, pinned=False)


@router.get("/v1/follows", summary="Name the clusters that get each new version of a dataset")
def list_follows(actor: OrgMember, dataset: str) -> list[str]:
    return cache_requests.following(actor, dataset)


@router.delete("/v1/clusters/<cluster_id>/follows", summary="Stop sending a cluster new versions")
def unfollow(actor: OrgMember, cluster_id: str, dataset: str) -> list[str]:
    return cache_requests.unfollow(actor, cluster_id, dataset)
