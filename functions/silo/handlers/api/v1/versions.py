from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember, Paged
from silo.model.base import Page
from silo.model.datasets import DatasetInfo, FileChange, FileInfo
from silo.service.catalog import browse, datasets, deletion, lifecycle
from silo.service.ingest import imports

router = Router()


@router.get("/v1/dataset/versions", summary="List a dataset's versions, the newest first")
def list_versions(
    actor: OrgMember, paging: Paged, ref: str, deleted: bool = False
) -> Page[DatasetInfo]:
    return datasets.list_versions(actor, ref, paging, deleted)


@router.get("/v1/versions/<version_id>/files", summary="List one folder of a version")
def list_folder(
    actor: OrgMember, paging: Paged, version_id: str, folder: str = ""
) -> Page[FileInfo]:
    return browse.list_folder(actor, version_id, folder, paging)


@router.get(
    "/v1/versions/<version_id>/changes", summary="List the files that differ from a version"
)
def list_changes(actor: OrgMember, paging: Paged, version_id: str, since: str) -> Page[FileChange]:
    return browse.diff(actor, version_id, since, paging)


@router.post(
    "/v1/versions/<version_id>/damage", summary="Make the next import store everything anew"
)
def report_damage(actor: OrgMember, version_id: str) -> DatasetInfo:
    return lifecycle.report_damage(actor, version_id)


@router.post("/v1/dataset/cancel", summary="Cancel an import")
def cancel_import(actor: OrgMember, ref: str) -> DatasetInfo:
    return lifecycle.cancel(actor, ref)


@router.post("/v1/dataset/retry", summary="Take up a failed or cancelled import where it stopped")
def retry_import(actor: OrgMember, ref: str, request: imports.Credentials) -> DatasetInfo:
    return lifecycle.retry(actor, ref, request)


@router.put("/v1/dataset/access", summary="Make a dataset public or private")
def share_dataset(actor: OrgMember, ref: str, request: lifecycle.Sharing) -> DatasetInfo:
    return lifecycle.share(actor, ref, request)


@router.delete("/v1/dataset", summary="Delete a dataset or, with @VERSION, one version")
def delete_dataset(actor: OrgMember, ref: str) -> DatasetInfo:
    return deletion.delete(actor, ref)


@router.post("/v1/dataset/restore", summary="Undo a deletion within seven days")
def restore_dataset(actor: OrgMember, ref: str, request: deletion.Restoring) -> DatasetInfo:
    return deletion.restore(actor, ref, request)
