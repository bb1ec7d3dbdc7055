"""Clusters: their tokens, their settings, and who shares them."""

from typing import Annotated

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Delete, Fields, Update, Write
from silo.model.accounts import Org
from silo.model.base import MINUTE, Name, Page, moment, now
from silo.model.clusters import Cluster, ClusterInfo, ClusterState
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound
from silo.model.names import checked_name, new_id
from silo.service.accounts.access import Actor, find_id, find_org
from silo.service.accounts.secrets import new_secret
from silo.service.events import commit, commit_or_conflict, event
from silo.service.paging import Paging

SILENT_AFTER = 3 * MINUTE
Limit = Annotated[int | None, Field(ge=1, lt=1 << 63)]


class NewCluster(BaseModel, extra="forbid"):
    name: str


class Settings(BaseModel, extra="forbid"):
    """A field that is left out stays as it is, and null clears it."""

    max_bytes: Limit = None
    max_inodes: Limit = None
    bandwidth: Limit = None
    results_root: str | None = Field(None, max_length=1024)


class Share(BaseModel, extra="forbid"):
    org: str
    group: str | None = Field(None, pattern=r"^[^\x00-\x1f:/]{1,256}$")


def register(actor: Actor, request: NewCluster) -> ClusterInfo:
    actor.require_owner("register clusters")
    id, name = new_id("cl"), checked_name(request.name)
    secret, hashed = new_secret(id)
    cluster = Cluster(id=id, org=actor.org.id, org_name=actor.org.name, name=name, token=hashed)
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
    return describe(cluster, actor.org.id, secret)


def rotate(actor: Actor, name: str) -> ClusterInfo:
    cluster = _managed(actor, name, "change a cluster's token")
    secret, hashed = new_secret(cluster.id)
    changes = {"token": hashed, "revoked_token": None}
    return describe(_change(actor, cluster, "Cluster Token Rotated", changes), actor.org.id, secret)


def revoke(actor: Actor, name: str) -> ClusterInfo:
    """Unlike a rotation, this withdraws the cluster's private caches."""
    cluster = _managed(actor, name, "change a cluster's token")
    revoked = _change(actor, cluster, "Cluster Token Revoked", _revocation(cluster))
    return describe(revoked, actor.org.id)


def remove(actor: Actor, name: str) -> ClusterInfo:
    """The record stays, so that its agent can still learn what to delete."""
    cluster = _managed(actor, name, "remove a cluster")
    if cluster.guests:
        raise Conflict(
            f"{cluster.name!r} is shared. Run `silo cluster unshare` for each guest first."
        )
    changes = {**_revocation(cluster), "removed": True}
    unnamed = Delete(_name_in(actor.org, cluster))
    return describe(_change(actor, cluster, "Cluster Removed", changes, unnamed), actor.org.id)


def configure(actor: Actor, name: str, request: Settings) -> ClusterInfo:
    cluster = _managed(actor, name, "change a cluster's settings")
    results = request.results_root
    if results is not None and not (results.startswith("/") and results.isprintable()):
        raise Invalid("Give the results root as an absolute path.", field="results_root")
    if changes := request.model_dump(exclude_unset=True):
        cluster = _change(actor, cluster, "Cluster Configured", changes)
    return describe(cluster, actor.org.id)


def share(actor: Actor, name: str, request: Share) -> ClusterInfo:
    """Lets an organisation use the cluster, or changes the group of one that does."""
    cluster, org = _managed(actor, name, "share a cluster"), find_org(actor.cloud, request.org)
    groups = {id: group for id, group in cluster.groups.items() if id != org.id}
    if request.group in groups.values():
        raise Conflict(
            f"Another organisation has the group {request.group!r}. Give each its own.",
            field="group",
        )
    if group := request.group or cluster.groups.get(org.id):
        groups[org.id] = group
    if org.id != cluster.org:
        actor.require_operator("share a cluster with another organisation")
    if cluster.serves(org.id):
        return _reshare(actor, cluster, "Cluster Shared", cluster.guests, groups)
    if find_id(actor.cloud, org.id, "cluster", cluster.name):
        raise Conflict(f"{org.name!r} has a cluster {cluster.name!r} of its own.", field="org")
    guests, named = (*cluster.guests, org.id), Create(_name_in(org, cluster))
    return _reshare(actor, cluster, "Cluster Shared", guests, groups, named)


def unshare(actor: Actor, name: str, org_name: str) -> ClusterInfo:
    """That organisation's private caches are withdrawn."""
    actor.require_operator("stop sharing a cluster")
    cluster, org = _managed(actor, name, "stop sharing a cluster"), find_org(actor.cloud, org_name)
    if org.id not in cluster.guests:
        raise NotFound(
            f"{cluster.name!r} is not shared with {org.name!r}, so nothing was changed.",
            field="org",
        )
    guests = tuple(id for id in cluster.guests if id != org.id)
    groups = {id: group for id, group in cluster.groups.items() if id != org.id}
    unnamed = Delete(_name_in(org, cluster))
    return _reshare(actor, cluster, "Cluster Unshared", guests, groups, unnamed)


def show(actor: Actor, name: str) -> ClusterInfo:
    return describe(find(actor, name), actor.org.id)


def list_clusters(actor: Actor, paging: Paging) -> Page[ClusterInfo]:
    page = actor.cloud.table.page(Name, scope=actor.org.id, noun="cluster", **paging)
    found = actor.cloud.table.by_id(Cluster, (name.id for name in page.items))
    return Page([describe(found[name.id], actor.org.id) for name in page.items], page.next)


def all_of(cloud: Cloud, org: str) -> list[Cluster]:
    """Those that an organisation may use, in order of name."""
    names = cloud.table.query(Name, scope=org, noun="cluster")
    found = cloud.table.by_id(Cluster, (name.id for name in names))
    return sorted(found.values(), key=lambda cluster: cluster.name)


def find(actor: Actor, name: str) -> Cluster:
    id = find_id(actor.cloud, actor.org.id, "cluster", name)
    cluster = actor.cloud.table.get(Cluster, id=id or "")
    if cluster is None or not cluster.serves(actor.org.id):
        raise NotFound(
            f"There is no cluster {name!r} in {actor.org.name!r}. See `silo cluster list`.",
            field="cluster",
        )
    return cluster


def state_of(cluster: Cluster) -> ClusterState:
    if cluster.token is None:
        return "revoked"
    if cluster.seen_at is None:
        return "new"
    return "silent" if now() - cluster.seen_at > SILENT_AFTER else "live"


def describe(cluster: Cluster, viewer: str | None = None, secret: str | None = None) -> ClusterInfo:
    return ClusterInfo(
        id=cluster.id,
        name=cluster.name,
        org=cluster.org_name,
        shared=cluster.shared,
        group=cluster.groups.get(viewer or cluster.org),
        state=state_of(cluster),
        seen_at=None if cluster.seen_at is None else moment(cluster.seen_at),
        root=cluster.root,
        bytes_free=cluster.bytes_free,
        bytes_used=cluster.bytes_used,
        inodes_used=cluster.inodes_used,
        bytes_fetched=cluster.bytes_fetched,
        max_bytes=cluster.max_bytes,
        max_inodes=cluster.max_inodes,
        bandwidth=cluster.bandwidth,
        results_root=cluster.results_root,
        token=secret,
    )


def _managed(actor: Actor, name: str, action: str) -> Cluster:
    cluster = find(actor, name)
    if cluster.org != actor.org.id:
        raise Forbidden(f"{cluster.name!r} is run by {cluster.org_name!r}. Ask them to {action}.")
    actor.require_owner(action)
    return cluster


def _revocation(cluster: Cluster) -> Fields:
    return {"token": None, "revoked_token": cluster.token or cluster.revoked_token}


def _name_in(org: Org, cluster: Cluster) -> Name:
    return Name(scope=org.id, noun="cluster", name=cluster.name, id=cluster.id)


def _reshare(
    actor: Actor,
    cluster: Cluster,
    title: str,
    guests: tuple[str, ...],
    groups: dict[str, str],
    *also: Write,
) -> ClusterInfo:
    changes = {"guests": guests, "groups": groups, "shares": cluster.shares + 1}
    changes["shared"] = cluster.shared or bool(guests)
    return describe(_change(actor, cluster, title, changes, *also), actor.org.id)


def _change(actor: Actor, cluster: Cluster, title: str, changes: Fields, *also: Write) -> Cluster:
    changed = event(
        title, actor.org.id, actor.user.email, cluster=cluster.name, cluster_id=cluster.id
    )
    update = Update(cluster, set=changes, when={"shares": cluster.shares})
    commit_or_conflict(actor.cloud, "The cluster", changed, update, *also)
    return replace(cluster, **changes)
