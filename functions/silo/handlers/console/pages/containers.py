"""Development containers, and the dataset that each mounts."""

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.console.app import OrgMember, paging, submitted, visit
from silo.handlers.console.views import Reply, page, redirect
from silo.service.fleet import clusters, containers

router = Router()


@router.get("/containers", summary="The containers")
def show_containers(actor: OrgMember) -> Reply:
    found = containers.list_containers(actor, paging())
    return page(
        "containers",
        containers=found,
        choices=containers.choices(actor, found.items),
        clusters=[(c.id, c.name) for c in clusters.all_of(actor.cloud, actor.org.id)],
    )


@router.post("/containers", summary="Create a container")
def create_container(actor: OrgMember) -> Reply:
    container = containers.create(actor, submitted(containers.NewContainer))
    return redirect(notice=f"Created {container.name}.")


@router.post("/containers/mount", summary="Choose a stopped container's dataset")
def mount_dataset(actor: OrgMember) -> Reply:
    container = containers.mount(actor, visit().typed("container"), submitted(containers.Mount))
    return redirect(notice=f"{container.name} will have {container.mounted} at /data.")


@router.post("/containers/stop", summary="Ask a container to stop")
def stop_container(actor: OrgMember) -> Reply:
    containers.stop(actor, visit().typed("container"))
    return redirect()


@router.post("/containers/delete", summary="Delete a stopped container")
def delete_container(actor: OrgMember) -> Reply:
    return redirect(notice=f"Deleted {containers.delete(actor, visit().typed('container')).name}.")
