from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember, Paged
from silo.model.base import Page
from silo.model.clusters import CacheInfo
from silo.model.containers import ContainerInfo, Renewal
from silo.service.fleet import containers

router = Router()


@router.post("/v1/containers", summary="Create a container")
def create_container(actor: OrgMember, request: containers.NewContainer) -> ContainerInfo:
    return containers.create(actor, request)


@router.get("/v1/containers", summary="List the containers")
def list_containers(actor: OrgMember, paging: Paged) -> Page[ContainerInfo]:
    return containers.list_containers(actor, paging)


@router.get("/v1/container", summary="Find a container by name")
def show_container(actor: OrgMember, name: str) -> ContainerInfo:
    return containers.show(actor, name)


@router.delete("/v1/container", summary="Delete a stopped container")
def delete_container(actor: OrgMember, name: str) -> ContainerInfo:
    return containers.delete(actor, name)


@router.get("/v1/container/choices", summary="List the datasets that a container could mount")
def list_choices(actor: OrgMember, name: str) -> list[CacheInfo]:
    container = containers.show(actor, name)
    return containers.choices(actor, [container])[container.name]


@router.put("/v1/container/mount", summary="Choose a stopped container's dataset")
def mount_dataset(actor: OrgMember, name: str, request: containers.Mount) -> ContainerInfo:
    return containers.mount(actor, name, request)


@router.put("/v1/container/stop", summary="Ask a container to stop")
def stop_container(actor: OrgMember, name: str) -> ContainerInfo:
    return containers.stop(actor, name)


@router.put("/v1/container/session", summary="Say that a container is starting on a machine")
def start_session(actor: OrgMember, name: str, request: containers.Session) -> ContainerInfo:
    return containers.start(actor, name, request)


@router.patch(
    "/v1/container/session", summary="Say that it still runs, and learn whether it should"
)
def renew_session(actor: OrgMember, name: str, session: str) -> Renewal:
    return containers.renew(actor, name, session)


@router.delete("/v1/container/session", summary="Say that it has ended")
def end_session(actor: OrgMember, name: str, session: str) -> ContainerInfo:
    return containers.end(actor, name, session)
