"""The REST API. Each module here adds its routes to `app`."""

import importlib
import pkgutil
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.api.app import app
from silo.handlers.runtime import logger

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    reply = app.resolve(event, context)
    method = event["requestContext"]["http"]["method"]
    logger.info("Request", method=method, path=event["rawPath"], status=reply["statusCode"])
    return reply
