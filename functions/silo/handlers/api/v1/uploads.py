from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember
from silo.model.uploads import UploadInfo
from silo.service.ingest import uploads

router = Router()


@router.post("/v1/uploads", summary="Start or resume an upload")
def start_upload(actor: OrgMember, request: uploads.NewUpload) -> UploadInfo:
    return uploads.start(actor, request)


@router.post(
    "/v1/uploads/<version_id>/links", summary="Get a signed URL to stage a pack or a shard"
)
def link_upload(actor: OrgMember, version_id: str, request: uploads.StagedObject) -> list[str]:
    return [uploads.link(actor, version_id, request)]


@router.put("/v1/uploads/<version_id>/parts/<number>", summary="Hand over a staged part")
def add_part(
    actor: OrgMember, version_id: str, number: int, request: uploads.NewPart
) -> UploadInfo:
    return uploads.add_part(actor, version_id, number, request)
