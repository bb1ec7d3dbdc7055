"""The REST API under /v1, and the console elsewhere. Each module here adds its routes to `app`."""

import importlib
import pkgutil
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.api import screen
from silo.handlers.api.app import app
from silo.handlers.api.problems import problem
from silo.handlers.runtime import logger
from silo.model.errors import Invalid

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    if event["rawPath"].startswith("/v1/"):
        reply = _call(event, context)
    else:
        # Agents and scripts never pay for importing the templates' engine.
        reply = importlib.import_module("silo.handlers.console").respond(event, context)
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
