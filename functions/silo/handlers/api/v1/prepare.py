from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember
from silo.model.datasets import DatasetInfo
from silo.model.prepared import Lineage
from silo.service.preparing import preparations

router = Router()


@router.post("/v1/tokenizers", summary="Get a signed URL to put a tokenizer's files to")
def link_tokenizer(actor: OrgMember, request: preparations.TokenizerUpload) -> list[str]:
    return preparations.link_tokenizer(actor, request)


@router.post("/v1/preparations", summary="Prepare a dataset's records as training samples")
def start_preparation(actor: OrgMember, request: preparations.Preparation) -> DatasetInfo:
    return preparations.start(actor, request)


@router.get("/v1/versions/<version_id>/lineage", summary="Show how a version was prepared")
def show_lineage(actor: OrgMember, version_id: str) -> Lineage:
    return preparations.lineage(actor, version_id)
