"""The console's resolver. As in the API, a page's first parameter says who may open it."""

from typing import Annotated, TypeVar

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Depends, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from pydantic import BaseModel, ValidationError

from silo.handlers.api import screen
from silo.handlers.console.visit import Visit
from silo.model.errors import Invalid, Unauthorized
from silo.service.accounts import orgs
from silo.service.accounts.access import Actor, Caller, Homeless, act_in
from silo.service.paging import Paging

M = TypeVar("M", bound=BaseModel)
ROWS = 25

app = APIGatewayHttpResolver()


def visit() -> Visit:
    current: Visit = app.context["visit"]
    return current


def query(name: str) -> str:
    return app.current_event.query_string_parameters.get(name, "")


def paging(rows: int = ROWS) -> Paging:
    return {"after": query("after") or None, "limit": rows}


def submitted(kind: type[M], **given: object) -> M:
    """The form as a use case's request. A field that was left empty takes its default."""
    fields = {name: visit().typed(name) for name in kind.model_fields if name in visit().form}
    try:
        return kind.model_validate(fields | given)
    except ValidationError as error:
        first = error.errors()[0]
        message = "Fill this in." if first["type"] == "missing" else f"{first['msg']}."
        raise Invalid(message, field=str(first["loc"][0]) if first["loc"] else None) from None


def guard(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[str]:
    if app.current_event.http_method != "GET":
        visit().check_form()  # First: any other refusal fills a page's fields from this form.
        for name, values in visit().form.items():
            screen.check_value("".join(values), name)
    screen.check_url(app.current_event.raw_event)
    return next_middleware(app)


def _user() -> Caller:
    if caller := visit().caller:
        return caller
    raise Unauthorized("You are signed out. Sign in, then try again.")


def _member() -> Actor:
    caller = _user()
    try:
        actor = act_in(caller, query("org"))
    except Invalid:  # They are in several. There is a menu for choosing, so any will do to start.
        actor = act_in(caller, orgs.list_orgs(caller, {"after": None, "limit": 1}).items[0].id)
    visit().actor = actor
    return actor


def _member_or_homeless() -> Caller:
    try:
        return _member()
    except Homeless:
        return _user()


AnyUser = Annotated[Caller, Depends(_user)]
OrgMember = Annotated[Actor, Depends(_member)]
MemberOrHomeless = Annotated[Caller, Depends(_member_or_homeless)]
