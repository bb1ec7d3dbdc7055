"""Clusters and their tokens."""

from msgspec.structs import replace
from pydantic import BaseModel

from silo.aws.writes import Create, Update
from silo.model.base import MINUTE, Name, Page, moment, now
from silo.model.clusters import Cluster, ClusterInfo
from silo.model.errors import Conflict, NotFound
from silo.model.names import checked_name, new_id
from silo.service.access import Actor, find_id
from silo.service.events import commit, event
from silo.service.paging import Paging
from silo.service.secrets import new_secret

SILENT_AFTER = 3 * MINUTE


class NewCluster(BaseModel, extra="forbid"):
    name: str


def register(actor: Actor, request: NewCluster) -> ClusterInfo:
    actor.require_owner("register clusters")
    id, name = new_id("cl"), checked_name(request.name)
    secret, hashed = new_secret(id)
    cluster = Cluster(id=id, org=actor.org.id, name=name, token=hashed)
    if not commit(
        actor.cloud,
        event("Cluster Registered", actor.org.id, actor.user.email, cluster=name, cluster_id=id),
        Create(cluster),
        Create(Name(scope=actor.org.id, noun="cluster", name=name, id=id)),
    ):
        raise Conflict(
            f"There is a cluster {name!r} already. `silo cluster rotate` gives it a new token.",
            field="name",
        )
    return describe(cluster, secret)


def rotate(actor: Actor, name: str) -> ClusterInfo:
    cluster = find(actor, name)
    secret, hashed = new_secret(cluster.id)
    return describe(_set_token(actor, cluster, hashed, "Cluster Token Rotated"), secret)


def revoke(actor: Actor, name: str) -> ClusterInfo:
    return describe(_set_token(actor, find(actor, name), None, "Cluster Token Revoked"))


def list_clusters(actor: Actor, paging: Paging) -> Page[ClusterInfo]:
    page = actor.cloud.table.page(Name, scope=actor.org.id, noun="cluster", **paging)
    found = actor.cloud.table.by_id(Cluster, (name.id for name in page.items))
    return Page([describe(found[name.id]) for name in page.items], page.next)


def find(actor: Actor, name: str) -> Cluster:
    id = find_id(actor.cloud, actor.org.id, "cluster", name)
    cluster = actor.cloud.table.get(Cluster, id=id or "")
    if cluster is None or cluster.org != actor.org.id:
        raise NotFound(
            f"There is no cluster {name!r} in {actor.org.name!r}. See `silo cluster list`.",
            field="cluster",
        )
    return cluster


def describe(cluster: Cluster, secret: str | None = None) -> ClusterInfo:
    seen = cluster.seen_at
    return ClusterInfo(
        id=cluster.id,
        name=cluster.name,
        state="revoked"
        if cluster.token is None
        else "new"
        if seen is None
        else "silent"
        if now() - seen > SILENT_AFTER
        else "live",
        seen_at=None if seen is None else moment(seen),
        bytes_free=cluster.bytes_free,
        token=secret,
    )


def _set_token(actor: Actor, cluster: Cluster, hashed: str | None, title: str) -> Cluster:
    actor.require_owner("change a cluster's token")
    changed = event(
        title, actor.org.id, actor.user.email, cluster=cluster.name, cluster_id=cluster.id
    )
    commit(actor.cloud, changed, Update(cluster, set={"token": hashed}))
    return replace(cluster, token=hashed)
