"""Errors, as RFC 9457 problem documents."""

import json
from http import HTTPStatus

from aws_lambda_powertools.event_handler import Response
from botocore.exceptions import ClientError

from silo.model.errors import Invalid, SiloError, Unavailable
from silo.service.events import logger

MAX_DETAIL = 4000
MEDIA_TYPE = "application/problem+json"


def explained(error: Exception) -> SiloError:
    """What the caller is told. The text of an unexpected error goes only to the log."""
    if isinstance(error, SiloError):
        return error
    if isinstance(error, ClientError) and _too_large(str(error).lower()):
        return Invalid("The request is too large to record. Shorten its longest values.")
    logger.error("Unexpected error", exc_info=error)
    return SiloError("The service failed. Try again, or ask an operator to read the logs.")


def problem(error: SiloError, **headers: str) -> Response[str]:
    # A message may quote the input, which can be of any length.
    body = {
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "detail": str(error)[:MAX_DETAIL],
    }
    if error.field:
        body["field"] = error.field[:MAX_DETAIL]
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Unavailable) and error.wait:
        headers["Retry-After"] = str(error.wait)
    return Response(error.status, MEDIA_TYPE, json.dumps(body), headers=headers)


def _too_large(message: str) -> bool:
    return "exceeded the maximum allowed size" in message
