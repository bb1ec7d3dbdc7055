"""The OpenAPI document. Powertools describes bodies; the rest follows from each signature."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.api_gateway import Route, Router

from silo.handlers.api import idempotency, problems, routes
from silo.handlers.api.app import app
from silo.handlers.api.callers import Paged
from silo.service.accounts.access import Actor, Caller
from silo.service.paging import MAX_PAGE, USUAL_PAGE

router = Router()

Json = dict[str, Any]
_TEXT = {"type": "string"}

_SCHEMES = {
    "token": "A user's token, from `silo token create`.",
    "clusterToken": "A cluster's token, from `silo cluster register`.",
}
_PARAMETERS: dict[str, Json] = {
    "org": {
        "in": "query",
        "description": "The organisation's name or id. By default the token's own.",
        "schema": _TEXT,
    },
    "after": {"in": "query", "description": "The `next` of the page before.", "schema": _TEXT},
    "limit": {
        "in": "query",
        "description": "The most items in a page.",
        "schema": {"type": "integer", "minimum": 1, "maximum": MAX_PAGE, "default": USUAL_PAGE},
    },
    idempotency.HEADER: {
        "in": "header",
        "description": "Random text. For a day, a repeat of the request gets the first reply.",
        "schema": {"type": "string", "pattern": idempotency.PATTERN},
    },
}
_PROBLEMS = {
    401: "The token or invite is missing, wrong or revoked.",
    403: "The caller's role or kind of token does not allow this.",
    404: "It does not exist, or the caller may not know that it does.",
    409: "The present state does not allow this. With Retry-After, the request is still running.",
    422: "The input is wrong. `field` names the place.",
    500: "The service failed, or stored data is damaged.",
    503: "A passing fault. Try again.",
}
_PROBLEM = {
    "type": "object",
    "description": "An RFC 9457 problem document.",
    "required": ["title", "status", "detail"],
    "properties": {
        "title": _TEXT,
        "status": {"type": "integer"},
        "detail": _TEXT | {"description": "The cause and the next step, for people."},
        "field": _TEXT | {"description": "The input at fault, where there is one."},
    },
}


@router.get("/v1/openapi.json", include_in_schema=False)
def show_document() -> Response[str]:
    return Response(200, "application/json", json.dumps(document()))


@cache
def document() -> Json:
    about = "Gets a dataset from wherever it lives to /data on any GPU cluster, verified."
    whole: Json = json.loads(
        app.get_openapi_json_schema(title="Silo", version="1", description=about)
    )
    for route in routes.all_routes(app):
        if route.include_in_schema:
            _complete(whole["paths"][route.openapi_path][route.method.lower()], route)
    schemas = whole["components"]["schemas"]
    schemas = {name: s for name, s in schemas.items() if not name.endswith("ValidationError")}
    for name, field, text in _field_docstrings():
        schemas.get(name, {}).get("properties", {}).get(field, {}).setdefault("description", text)
    whole["components"] = {
        "schemas": schemas | {"Problem": _PROBLEM},
        "parameters": {name: {"name": name, **rest} for name, rest in _PARAMETERS.items()},
        "responses": {f"Problem{status}": _problem(text) for status, text in _PROBLEMS.items()},
        "securitySchemes": {
            name: {"type": "http", "scheme": "bearer", "description": text}
            for name, text in _SCHEMES.items()
        },
    }
    return whole


def _complete(operation: Json, route: Route) -> None:
    callers = routes.callers(route)
    takes = {
        "org": Actor in callers,
        "after": Paged in routes.parameters(route),
        "limit": Paged in routes.parameters(route),
        idempotency.HEADER: routes.takes_idempotency_key(route),
    }
    shared = [{"$ref": f"#/components/parameters/{name}"} for name in takes if takes[name]]
    operation.update(
        operationId=route.func.__name__,
        tags=[route.func.__module__.rpartition(".")[2]],
        security=[
            {"token" if issubclass(kind, Caller) else "clusterToken": []} for kind in callers
        ],
        parameters=operation.get("parameters", []) + shared,
    )
    operation["x-caller"] = " or ".join(routes.CALLERS[kind] for kind in callers) or "anyone"
    operation["responses"] |= {
        str(status): {"$ref": f"#/components/responses/Problem{status}"} for status in _PROBLEMS
    }


def _problem(description: str) -> Json:
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {"description": description, "content": content}


def _field_docstrings() -> Iterator[tuple[str, str, str]]:
    """Class, field and text. Python keeps none of these, so they are read from the source."""
    for name in sorted(n for n in sys.modules if n.startswith(("silo.model.", "silo.service."))):
        for node in ast.parse(inspect.getsource(sys.modules[name])).body:
            if isinstance(node, ast.ClassDef):
                for pair in pairwise(node.body):
                    match pair:
                        case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                            yield node.name, field, " ".join(text.split())
