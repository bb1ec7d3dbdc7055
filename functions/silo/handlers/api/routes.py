"""What a route's signature says about it. The document and idempotency both rest on this."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from aws_lambda_powertools.event_handler import ApiGatewayResolver, Depends
from aws_lambda_powertools.event_handler.api_gateway import Route

from silo.service.accounts.access import Actor, Agent, Caller, RevokedToken

CALLERS = {
    Caller: "any user",
    Actor: "a member",
    Agent: "a cluster",
    RevokedToken: "a revoked cluster",
}
READ_LIKE = ("/links", "/tokenizers")
"""POSTs whose paths end so only hand out links, and may be repeated freely."""


def all_routes(app: ApiGatewayResolver) -> list[Route]:
    return [*app._static_routes, *app._dynamic_routes]


def current_route(app: ApiGatewayResolver) -> Route:
    route: Route = app.context["_route"]
    return route


@cache
def parameters(route: Route) -> list[Any]:
    hints = get_type_hints(route.func, include_extras=True)
    return [hint for name, hint in hints.items() if name != "return"]


def callers(route: Route) -> tuple[type, ...]:
    """Which of CALLERS may call it. None of them means anyone."""
    first = parameters(route)[:1]
    if not first or get_origin(first[0]) is not Annotated:
        return ()
    declared = get_args(first[0])[0]
    return tuple(kind for kind in get_args(declared) or (declared,) if kind in CALLERS)


def authenticate(route: Route) -> None:
    """Raises what the route itself would, for a caller who may not use it."""
    if callers(route):
        depends: Depends = get_args(parameters(route)[0])[1]
        check: Callable[[], object] = depends.dependency
        check()


def takes_idempotency_key(route: Route) -> bool:
    return route.method == "POST" and not route.path.endswith(READ_LIKE)
