"""A route says who may call it by the type of its first parameter."""

import re
from collections.abc import Callable
from typing import Annotated, TypeVar

from aws_lambda_powertools.event_handler import Depends

from silo.handlers.api.app import app
from silo.handlers.runtime import cloud
from silo.model.errors import Forbidden, Invalid
from silo.service.accounts.access import Actor, Agent, Caller, RevokedToken, act_in, identify
from silo.service.paging import MAX_PAGE, USUAL_PAGE, Paging

T = TypeVar("T")


def _asked_org() -> str | None:
    return app.current_event.query_string_parameters.get("org")


def bearer() -> str:
    scheme, _, secret = app.current_event.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _per_request(find: Callable[[], T]) -> Callable[[], T]:
    """A caller may be checked before the route runs. That must not double the table's reads."""

    def remembered() -> T:
        if find.__name__ not in app.context:
            app.context[find.__name__] = find()
        found: T = app.context[find.__name__]
        return found

    return remembered


@_per_request
def _user() -> Caller:
    caller = identify(cloud(), bearer())
    if isinstance(caller, Agent):
        raise Forbidden("A cluster token cannot do this. Use your own token.")
    return caller


@_per_request
def _member() -> Actor:
    return act_in(_user(), _asked_org())


@_per_request
def _agent() -> Agent:
    caller = identify(cloud(), bearer())
    if not isinstance(caller, Agent):
        raise Forbidden("This needs a cluster's token. Set SILO_CLUSTER_TOKEN.")
    return caller


@_per_request
def _reader() -> Actor | Agent:
    caller = identify(cloud(), bearer())
    return caller if isinstance(caller, Agent) else act_in(caller, _asked_org())


def _revoked() -> RevokedToken:
    return RevokedToken(bearer())


def _paging() -> Paging:
    query = app.current_event.query_string_parameters
    limit = query.get("limit", str(USUAL_PAGE))
    if not (re.fullmatch("[0-9]{1,9}", limit) and 1 <= int(limit) <= MAX_PAGE):
        raise Invalid(f"'limit' must be a number from 1 to {MAX_PAGE}.", field="limit")
    return {"after": query.get("after") or None, "limit": int(limit)}


AnyUser = Annotated[Caller, Depends(_user)]
OrgMember = Annotated[Actor, Depends(_member)]
ClusterAgent = Annotated[Agent, Depends(_agent)]
FormerAgent = Annotated[RevokedToken, Depends(_revoked)]
MemberOrAgent = Annotated[Actor | Agent, Depends(_reader)]
Paged = Annotated[Paging, Depends(_paging)]
