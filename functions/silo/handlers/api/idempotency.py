"""Honours Idempotency-Key on every POST that changes something."""

import json
import re

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware

from silo.handlers.api import routes
from silo.handlers.api.app import app
from silo.handlers.api.callers import bearer
from silo.handlers.api.screen import body_of
from silo.handlers.runtime import cloud
from silo.model.errors import Invalid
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
    request = json.dumps([event.path, sorted(event.query_string_parameters.items())]).encode()
    # A route that needs no token is given its secret, such as an invite, in the body.
    secret = bearer().encode() if routes.callers(route) else body
    reply = once(
        cloud(), secret, key, request + body, lambda: json.dumps(next_middleware(app).body).encode()
    )
    return Response(200, "application/json", reply.decode())


app.use([idempotent])
