"""Invoked directly, so only someone with the deployer's AWS credentials can reach it."""

from dataclasses import asdict
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.runtime import cloud
from silo.service.accounts import orgs


def handler(event: dict[str, str], context: LambdaContext) -> dict[str, Any]:
    return asdict(orgs.bootstrap(cloud(), event["email"], event["org"]))
