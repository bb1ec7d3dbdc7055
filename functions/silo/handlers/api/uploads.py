from silo.handlers.api.app import app
from silo.handlers.api.callers import OrgMember
from silo.model.uploads import UploadInfo
from silo.service.ingest import uploads


@app.post("/v1/uploads", summary="Start or resume an upload")
def start_upload(actor: OrgMember, request: uploads.NewUpload) -> UploadInfo:
    return uploads.start(actor, request)


@app.post("/v1/uploads/<version_id>/links", summary="Get a signed URL to stage a pack or a shard")
def link_upload(actor: OrgMember, version_id: str, request: uploads.StagedObject) -> list[str]:
    return [uploads.link(actor, version_id, request)]


@app.put("/v1/uploads/<version_id>/parts/<number>", summary="Hand over a staged part")
def add_part(
    actor: OrgMember, version_id: str, number: int, request: uploads.NewPart
) -> UploadInfo:
    return uploads.add_part(actor, version_id, number, request)
