"""Apart from the sweep, so that a broken sweep is noticed."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.runtime import cloud
from silo.service import health


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    health.check(cloud())
