"""The resolver, and the one place where errors become replies."""

import json
from http import HTTPStatus

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.depends import DependencyResolutionError
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError

from silo.handlers.runtime import logger
from silo.model.errors import Invalid, NotFound, SiloError

app = APIGatewayHttpResolver(enable_validation=True)


@app.get("/v1/openapi.json", include_in_schema=False)
def openapi() -> Response[str]:
    return Response(200, "application/json", app.get_openapi_json_schema(title="Silo", version="1"))


@app.not_found
def unknown_route(error: Exception) -> Response[str]:
    return _problem(NotFound("There is no such route. /v1/openapi.json lists them."))


@app.exception_handler(RequestValidationError)  # type: ignore[untyped-decorator]
def malformed(error: RequestValidationError) -> Response[str]:
    # Only the place and the complaint are repeated: the input may hold a secret.
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"][1:])) or "body"
    return _problem(Invalid(f"{field}: {first.get('msg', first['type'])}.", field=field))


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def failed(error: Exception) -> Response[str]:
    cause = error.__cause__ if isinstance(error, DependencyResolutionError) else error
    if isinstance(cause, SiloError):
        return _problem(cause)
    logger.exception("Unexpected error")
    return _problem(
        SiloError("The service failed. Try again, or ask an operator to read the logs.")
    )


def _problem(error: SiloError) -> Response[str]:
    """An RFC 9457 problem document."""
    body = {"title": HTTPStatus(error.status).phrase, "status": error.status, "detail": str(error)}
    return Response(
        error.status,
        "application/problem+json",
        json.dumps(body | ({"field": error.field} if error.field else {})),
        headers={"WWW-Authenticate": "Bearer"} if error.status == 401 else None,
    )
