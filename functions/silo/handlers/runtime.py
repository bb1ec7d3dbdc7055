"""What a Lambda keeps between invocations."""

import os
from functools import cache

from aws_lambda_powertools import Logger

from silo.aws.cloud import Cloud
from silo.aws.settings import Settings

logger = Logger(service="silo")
logger.append_keys(function=os.environ.get("AWS_LAMBDA_FUNCTION_NAME"))  # They share one log group.


@cache
def cloud() -> Cloud:
    return Cloud(Settings.from_environment())
