from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember, Paged
from silo.model.accounts import ActivityInfo
from silo.model.base import Page
from silo.service.accounts import activity

router = Router()


@router.get("/v1/activity", summary="List what has happened, newest first")
def list_activity(actor: OrgMember, paging: Paged) -> Page[ActivityInfo]:
    return activity.list_activity(actor, paging)
