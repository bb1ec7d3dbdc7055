"""What a Lambda keeps between invocations."""

from functools import cache

from aws_lambda_powertools import Logger

from silo.aws.cloud import Cloud
from silo.aws.settings import Settings

logger = Logger(service="silo")


@cache
def cloud() -> Cloud:
    return Cloud(Settings.from_environment())
