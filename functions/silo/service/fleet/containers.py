"""Containers are records. `silo container start` runs one, and keeps saying that it does."""

from collections.abc import Sequence

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.writes import Create, Delete, Fields, Update
from silo.model.base import Event, Page, now
from silo.model.clusters import CacheInfo, Cluster
from silo.model.containers import LEASE_SECONDS, Container, ContainerInfo, Renewal
from silo.model.datasets import Dataset, Version
from silo.model.errors import Conflict, Invalid, NotFound
from silo.model.names import Ref, checked_name, new_id, tidy
from silo.model.text import examples
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.events import commit, commit_or_conflict, event
from silo.service.fleet import cache_requests, clusters
from silo.service.paging import Paging


class NewContainer(BaseModel, extra="forbid"):
    name: str
    cluster: str
    image: str | None = Field(None, max_length=1024)
    dataset: str | None = None


class Mount(BaseModel, extra="forbid"):
    dataset: str


class Session(BaseModel, extra="forbid"):
    id: str = Field(min_length=1, max_length=64)
    host: str = Field(max_length=255)


def create(actor: Actor, request: NewContainer) -> ContainerInfo:
    cluster, image = clusters.find(actor, request.cluster), (request.image or "").strip()
    if image.startswith("-") or not image.isprintable():
        raise Invalid(f"{image!r} is not an image. Give one such as ubuntu:24.04.", field="image")
    container = Container(
        org=actor.org.id,
        name=checked_name(request.name),
        id=new_id("ctr"),
        cluster=cluster.id,
        image=image or None,
        version=_chosen(actor, cluster, request.dataset) if request.dataset else None,
        created_by=actor.user.email,
    )
    if not commit(
        actor.cloud, _announcement(actor, "Container Created", container), Create(container)
    ):
        raise Conflict(
            f"There is a container {container.name!r} already. Choose another name.", field="name"
        )
    return _describe(actor, container)


def mount(actor: Actor, name: str, request: Mount) -> ContainerInfo:
    """Without a number, the newest version that is available on its cluster."""
    container = _stopped(actor, name, "change its mount")
    version = _chosen(actor, clusters.find(actor, container.cluster), request.dataset)
    return _change(actor, "Container Mounted", container, {"version": version, "session": None})


def start(actor: Actor, name: str, request: Session) -> ContainerInfo:
    container = _find(actor, name)
    if container.session == request.id:
        return _describe(actor, container)
    container = _stopped(actor, name, "start it again")
    clusters.find(actor, container.cluster)
    if _describe(actor, container).dataset is None:
        raise Conflict(f"{container.name!r} has no dataset. Run `silo container mount` first.")
    changes = {"session": request.id, "host": request.host, "stopping": False}
    return _change(actor, "Container Started", container, {**changes, **_lease()})


def renew(actor: Actor, name: str, session: str) -> Renewal:
    container = _find(actor, name)
    ours = actor.cloud.table.write(Update(container, set=_lease(), when={"session": session}))
    return Renewal(stop=container.stopping or not ours)


def end(actor: Actor, name: str, session: str) -> ContainerInfo:
    container, changes = _find(actor, name), {"alive_until": 0, "session": None}
    update = Update(container, set=changes, when={"session": session})
    commit(actor.cloud, _announcement(actor, "Container Stopped", container), update)
    return show(actor, name)


def stop(actor: Actor, name: str) -> ContainerInfo:
    """Its machine hears of this at its next renewal."""
    container = _find(actor, name)
    if container.session:
        update = Update(container, set={"stopping": True}, when={"session": container.session})
        actor.cloud.table.write(update)
    return show(actor, name)


def delete(actor: Actor, name: str) -> ContainerInfo:
    container = _stopped(actor, name, "delete it")
    deleted = _announcement(actor, "Container Deleted", container)
    commit_or_conflict(
        actor.cloud, "The container", deleted, Delete(container, _unmoved(container))
    )
    return _describe(actor, container)


def show(actor: Actor, name: str) -> ContainerInfo:
    return _describe(actor, _find(actor, name))


def list_containers(actor: Actor, paging: Paging) -> Page[ContainerInfo]:
    page = actor.cloud.table.page(Container, org=actor.org.id, **paging)
    return Page(_describe_all(actor, page.items), page.next)


def choices(actor: Actor, containers: Sequence[ContainerInfo]) -> dict[str, list[CacheInfo]]:
    """What each could mount, by its name. It takes one query for each cluster."""
    found = actor.cloud.table.by_id(Cluster, (container.cluster_id for container in containers))
    usable = {
        id: cache_requests.available_on(actor, c)
        for id, c in found.items()
        if c.serves(actor.org.id)
    }
    return {container.name: usable.get(container.cluster_id, []) for container in containers}


def _chosen(actor: Actor, cluster: Cluster, text: str) -> str:
    ref = Ref.parse(text)
    dataset, available = (
        datasets.find_dataset(actor, ref),
        cache_requests.available_on(actor, cluster),
    )
    matching = [
        c for c in available if c.dataset == dataset.id and ref.version in (None, c.version)
    ]
    if not matching:
        others = f", or choose from {examples([c.label for c in available])}" if available else ""
        raise Conflict(
            f"{text!r} is not available on {cluster.name!r}. Run `silo cache add`{others}.",
            field="dataset",
        )
    return matching[-1].version_id


def _find(actor: Actor, name: str) -> Container:
    if container := actor.cloud.table.get(Container, org=actor.org.id, name=tidy(name)):
        return container
    raise NotFound(f"There is no container {name!r}. See `silo container list`.")


def _stopped(actor: Actor, name: str, action: str) -> Container:
    container = _find(actor, name)
    if container.state != "stopped":
        raise Conflict(
            f"{container.name!r} is running on {container.host}. "
            f"Run `silo container stop` before you {action}."
        )
    return container


def _change(actor: Actor, title: str, container: Container, changes: Fields) -> ContainerInfo:
    update = Update(container, set=changes, when=_unmoved(container))
    commit_or_conflict(actor.cloud, "The container", _announcement(actor, title, container), update)
    return _describe(actor, replace(container, **changes))


def _announcement(actor: Actor, title: str, container: Container) -> Event:
    about = {"container": container.name, "cluster_id": container.cluster}
    return event(title, actor.org.id, actor.user.email, **about)


def _unmoved(container: Container) -> Fields:
    return {"alive_until": container.alive_until, "version": container.version}


def _lease() -> Fields:
    return {"alive_until": now() + LEASE_SECONDS}


def _describe(actor: Actor, container: Container) -> ContainerInfo:
    return _describe_all(actor, [container])[0]


def _describe_all(actor: Actor, containers: Sequence[Container]) -> list[ContainerInfo]:
    table = actor.cloud.table
    on = table.by_id(Cluster, (container.cluster for container in containers))
    versions = table.by_id(Version, (container.version for container in containers))
    sets = table.by_id(Dataset, (version.dataset for version in versions.values()))
    readable = {
        id: v for id, v in versions.items() if datasets.may_read(actor.org.id, sets[v.dataset], v)
    }

    def describe(container: Container) -> ContainerInfo:
        version = readable.get(container.version or "")
        return ContainerInfo(
            id=container.id,
            name=container.name,
            cluster=on[container.cluster].name,
            cluster_id=container.cluster,
            image=container.image,
            state=container.state,
            host=None if container.state == "stopped" else container.host,
            dataset=version.dataset if version else None,
            dataset_name=sets[version.dataset].name if version else None,
            version=version.number if version else None,
            created_by=container.created_by,
        )

    return [describe(container) for container in containers]
