"""Clusters, and putting datasets on them."""

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.console.app import OrgMember, paging, query, submitted, visit
from silo.handlers.console.views import Reply, page, redirect, reveal, url
from silo.model.errors import Invalid
from silo.service.catalog import datasets
from silo.service.fleet import cache_requests, clusters, dispatch
from silo.service.paging import Paging

IN_MENU: Paging = {"after": None, "limit": 50}

router = Router()


@router.get("/cache", summary="The form that caches a dataset")
def show_cache_form(actor: OrgMember) -> Reply:
    chosen = datasets.show(actor, query("dataset")) if query("dataset") else None
    stored = chosen if chosen and chosen.state == "stored" else None
    held = cache_requests.holders(actor, stored.id) if stored else []
    return page(
        "cache",
        own=datasets.list_datasets(actor, IN_MENU),
        public=datasets.list_datasets(actor, IN_MENU, public=True),
        chosen=stored,
        transfers=dispatch.transfers(actor, stored.ref) if stored else [],
        held={c.cluster_id: c for c in held if stored and c.version_id == stored.version_id},
    )


@router.post("/caches", summary="Ask for a version on some clusters")
def add_caches(actor: OrgMember) -> Reply:
    if not (chosen := visit().form.get("clusters")):
        raise Invalid("Choose at least one cluster.", field="clusters")
    cache_requests.add(actor, submitted(cache_requests.NewCaches, clusters=chosen))
    return redirect()


@router.get("/clusters", summary="The clusters")
def show_clusters(actor: OrgMember) -> Reply:
    return page("clusters", clusters=clusters.list_clusters(actor, paging()))


@router.post("/clusters", summary="Register a cluster")
def register_cluster(actor: OrgMember) -> Reply:
    return reveal(clusters.register(actor, submitted(clusters.NewCluster)), "/clusters")


@router.get("/clusters/<cluster_id>", summary="A cluster and its caches")
def show_cluster(actor: OrgMember, cluster_id: str) -> Reply:
    cluster = clusters.show(actor, cluster_id)
    return page(
        "cluster", cluster=cluster, caches=cache_requests.list_caches(actor, cluster.id, paging())
    )


@router.post("/clusters/<cluster_id>/rotate", summary="Rotate a cluster's token")
def rotate_token(actor: OrgMember, cluster_id: str) -> Reply:
    cluster = clusters.rotate(actor, cluster_id)
    return reveal(cluster, f"/clusters/{cluster.id}")


@router.post("/clusters/<cluster_id>/revoke", summary="Revoke a cluster's token")
def revoke_token(actor: OrgMember, cluster_id: str) -> Reply:
    return redirect(notice=f"Revoked the token of {clusters.revoke(actor, cluster_id).name}.")


@router.post("/clusters/<cluster_id>/remove", summary="Remove a cluster")
def remove_cluster(actor: OrgMember, cluster_id: str) -> Reply:
    return redirect(url("/clusters"), f"Removed {clusters.remove(actor, cluster_id).name}.")


@router.post("/datasets/<ref>/unfollow", summary="Stop sending a cluster new versions")
def unfollow(actor: OrgMember, ref: str) -> Reply:
    cache_requests.unfollow(actor, visit().typed("cluster"), ref)
    return redirect()


@router.post("/clusters/<cluster_id>/caches/<ref>/pin", summary="Keep a cache from being evicted")
def pin_cache(actor: OrgMember, cluster_id: str, ref: str) -> Reply:
    return redirect(notice=f"Pinned {cache_requests.pin(actor, cluster_id, ref)[0].label}.")


@router.post("/clusters/<cluster_id>/caches/<ref>/unpin", summary="Let a cache be evicted")
def unpin_cache(actor: OrgMember, cluster_id: str, ref: str) -> Reply:
    return redirect(
        notice=f"Unpinned {cache_requests.pin(actor, cluster_id, ref, pinned=False)[0].label}."
    )


@router.post("/clusters/<cluster_id>/caches/<ref>/remove", summary="Take a dataset off a cluster")
def remove_cache(actor: OrgMember, cluster_id: str, ref: str) -> Reply:
    return redirect(notice=f"Removed {cache_requests.remove(actor, cluster_id, ref)[0].label}.")
