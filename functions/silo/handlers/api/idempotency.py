"""Honours Idempotency-Key on every POST that changes something."""

import json
import re

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware

from silo.handlers.api import routes
from silo.handlers.api.callers import bearer
from silo.handlers.api.screen import body_of
from silo.handlers.runtime import cloud
from silo.model.errors import Invalid
from silo.service.accounts.members import Acceptance
from silo.service.idempotency import once

HEADER = "Idempotency-Key"
PATTERN = "^[!-~]{1,255}$"


def idempotent(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[str]:
    event, route = app.current_event, routes.current_route(app)
    key = event.headers.get(HEADER)
    # The stand-in route for an unknown path has no summary.
    if key is None or not (route.summary and routes.takes_idempotency_key(route)):
        return next_middleware(app)
    routes.authenticate(route)  # A revoked token or a removed member gets no old reply.
    if not re.fullmatch(PATTERN, key):
        raise Invalid(f"{HEADER} needs 1 to 255 visible ASCII characters.", field=HEADER)
    body = body_of(event.raw_event)
    secret = bearer() if routes.callers(route) else _retry_secret(body)
    if secret is None:
        return next_middleware(app)

    def run() -> bytes:
        return json.dumps(next_middleware(app).body).encode()

    address = json.dumps([event.path, sorted(event.query_string_parameters.items())]).encode()
    reply = once(cloud(), secret.encode(), key, address + body, run)
    return Response(200, "application/json", reply.decode())


def _retry_secret(login: bytes) -> str | None:
    """The inviter knows the invite, and may guess the key, so neither can guard the new token."""
    secret = Acceptance.model_validate_json(login).retry_secret
    return secret.get_secret_value() if secret else None
