"""What a Lambda keeps between invocations."""

import gc
import os
from functools import cache

from silo.aws.cloud import Cloud
from silo.aws.settings import Settings
from silo.service.events import logger

logger.append_keys(function=os.environ.get("AWS_LAMBDA_FUNCTION_NAME"))  # They share one log group.
# Workers make millions of small objects, and each full collection would rescan botocore's models.
gc.set_threshold(50_000)


@cache
def cloud() -> Cloud:
    return Cloud(Settings.from_environment())
