"""The REST API under /v1, and the console elsewhere."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.api import document, idempotency, screen, v1
from silo.handlers.api.app import app
from silo.handlers.api.problems import problem
from silo.model.errors import Invalid
from silo.service.events import logger

app.use([idempotency.idempotent])
for router in (document.router, *v1.ROUTERS):
    app.include_router(router)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    if event["rawPath"].startswith("/v1/"):
        reply = _call(event, context)
    else:
        from silo.handlers import console  # Agents and scripts never pay for loading Jinja.

        reply = console.respond(event, context)
    method = event["requestContext"]["http"]["method"]
    logger.info("Request", method=method, path=event["rawPath"], status=reply["statusCode"])
    return reply


def _call(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    try:
        screen.check_url(event)
        screen.check_json(screen.body_of(event))
    except Invalid as error:
        refusal = problem(error)
        reply = {"statusCode": refusal.status_code, "headers": refusal.headers}
        return reply | {"body": refusal.body, "isBase64Encoded": False}
    # Every body is JSON, whatever it is called: `curl -d` calls it a form.
    headers = event["headers"] | {"content-type": "application/json"}
    return app.resolve(event | {"headers": headers}, context)
