from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.runtime import cloud
from silo.service.sweep import sweep


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    sweep(cloud(), everything=event.get("everything", False))
