"""The list of datasets, a dataset's pages, and what can be done to one."""

from contextlib import suppress

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.console.app import OrgMember, paging, query, submitted
from silo.handlers.console.views import Reply, page, redirect, url
from silo.model.datasets import DatasetInfo
from silo.model.errors import NotFound
from silo.model.names import Ref
from silo.service.accounts.access import Actor
from silo.service.catalog import browse, datasets, deletion, lifecycle, overview
from silo.service.fleet import cache_requests
from silo.service.ingest import imports
from silo.service.preparing import preparations

FILES = 100

router = Router()


@router.get("/", summary="The datasets")
@router.get("/datasets", summary="The datasets")
def show_datasets(actor: OrgMember) -> Reply:
    show = query("show")
    found = overview.search(
        actor, paging(), query("q").strip(), show == "public", show == "deleted"
    )
    return page("datasets", datasets=found, holders=overview.holders(actor, found.items))


@router.get("/datasets/new", summary="The form for a new dataset")
def show_import_form(actor: OrgMember) -> Reply:
    return page("new_dataset")


@router.post("/imports/bucket", summary="Import from a bucket")
def import_bucket(actor: OrgMember) -> Reply:
    return _follow(imports.import_bucket(actor, submitted(imports.BucketImport)))


@router.post("/imports/hub", summary="Import from the Hugging Face Hub")
def import_hub(actor: OrgMember) -> Reply:
    return _follow(imports.import_hub(actor, submitted(imports.HubImport)))


@router.get("/datasets/<dataset_id>", summary="A dataset")
def show_dataset(actor: OrgMember, dataset_id: str) -> Reply:
    return _overview(actor, _shown(actor, dataset_id))


@router.get("/datasets/<dataset_id>/files", summary="One folder of a version")
def show_files(actor: OrgMember, dataset_id: str) -> Reply:
    dataset, files = _shown(actor, dataset_id), None
    if dataset.state == "stored":
        files = browse.list_folder(actor, dataset.version_id, query("folder"), paging(FILES))
    return page("files", dataset=dataset, files=files)


@router.get("/datasets/<dataset_id>/versions", summary="A dataset's versions")
def show_versions(actor: OrgMember, dataset_id: str) -> Reply:
    dataset = _shown(actor, dataset_id)
    versions = datasets.list_versions(actor, dataset.id, paging(), deleted=True)
    return page("versions", dataset=dataset, versions=versions)


@router.get("/datasets/<dataset_id>/changes", summary="The files that a version changed")
def show_changes(actor: OrgMember, dataset_id: str) -> Reply:
    dataset = _shown(actor, dataset_id)
    since = datasets.show(actor, f"{dataset.id}@{query('since')}")
    changes = browse.diff(actor, dataset.version_id, since.version_id, paging(FILES))
    return page("changes", dataset=dataset, since=since, changes=changes)


@router.get("/versions/<version_id>", summary="Go to a version, or follow its import")
def follow_version(actor: OrgMember, version_id: str) -> Reply:
    found = datasets.show_version(actor, version_id)
    if found.state != "stored":
        return _overview(actor, found)
    unchanged = "The source has not changed, so there is no new version." if found.unchanged else ""
    return redirect(url(f"/datasets/{found.id}", version=found.version), unchanged)


@router.post("/datasets/<ref>/retry", summary="Take up a failed import")
def retry_import(actor: OrgMember, ref: str) -> Reply:
    return _follow(lifecycle.retry(actor, ref, submitted(imports.Credentials)))


@router.post("/datasets/<ref>/cancel", summary="Cancel an import")
def cancel_import(actor: OrgMember, ref: str) -> Reply:
    return redirect(notice=f"Cancelled {lifecycle.cancel(actor, ref).label}.")


@router.post("/datasets/<ref>/access", summary="Make a dataset public or private")
def share_dataset(actor: OrgMember, ref: str) -> Reply:
    shared = lifecycle.share(actor, ref, submitted(lifecycle.Sharing))
    return redirect(notice=f"{shared.name} is now {shared.access}.")


@router.post("/datasets/<ref>/delete", summary="Delete a dataset or a version")
def delete_dataset(actor: OrgMember, ref: str) -> Reply:
    deleted = deletion.delete(actor, ref)
    what = deleted.label if "@" in ref else deleted.name
    notice = f"Deleted {what}. You can restore it for seven days."
    with suppress(NotFound):
        return redirect(url(f"/datasets/{datasets.show(actor, deleted.id).id}/versions"), notice)
    return redirect(url("/datasets"), notice)


@router.post("/datasets/<ref>/restore", summary="Undo a deletion")
def restore_dataset(actor: OrgMember, ref: str) -> Reply:
    restored = deletion.restore(actor, ref, submitted(deletion.Restoring))
    return redirect(url(f"/datasets/{restored.id}"), f"Restored {restored.label}.")


def _overview(actor: Actor, dataset: DatasetInfo) -> Reply:
    lineage = newer = None
    if dataset.state == "stored":
        with suppress(NotFound):
            lineage = preparations.lineage(actor, dataset.version_id)
    if dataset.newer:
        latest = datasets.find_dataset(actor, Ref.parse(dataset.id)).latest
        newer = datasets.show_version(actor, latest)
    return page(
        "dataset",
        dataset=dataset,
        newer=newer,
        lineage=lineage,
        caches=cache_requests.holders(actor, dataset.id),
        followers=cache_requests.following(actor, dataset.id),
    )


def _shown(actor: Actor, id: str) -> DatasetInfo:
    return datasets.show(actor, f"{id}@{query('version')}" if query("version") else id)


def _follow(started: DatasetInfo) -> Reply:
    return redirect(url(f"/versions/{started.version_id}"))
