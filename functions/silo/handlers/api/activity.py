from silo.handlers.api.app import app
from silo.handlers.api.callers import OrgMember, Paged
from silo.model.activity import ActivityInfo
from silo.model.base import Page
from silo.service.accounts import activity


@app.get("/v1/activity", summary="List what has happened, newest first")
def list_activity(actor: OrgMember, paging: Paged) -> Page[ActivityInfo]:
    return activity.list_activity(actor, paging)
