from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember
from silo.model.datasets import DatasetInfo
from silo.model.sources import InboxKeys, Trust
from silo.service.ingest import imports, inbox, roles

router = Router()


@router.post("/v1/imports/bucket", summary="Import from an S3-compatible bucket")
def import_bucket(actor: OrgMember, request: imports.BucketImport) -> DatasetInfo:
    return imports.import_bucket(actor, request)


@router.post("/v1/imports/hub", summary="Import from the Hugging Face Hub")
def import_hub(actor: OrgMember, request: imports.HubImport) -> DatasetInfo:
    return imports.import_hub(actor, request)


@router.post("/v1/imports/inbox", summary="Get short-lived keys for a dataset's inbox")
def open_inbox(actor: OrgMember, request: inbox.Opening) -> InboxKeys:
    return inbox.open_inbox(actor, request)


@router.get("/v1/imports/trust", summary="Show what a role must trust to be imported through")
def show_trust(actor: OrgMember) -> Trust:
    return roles.trust(actor)
