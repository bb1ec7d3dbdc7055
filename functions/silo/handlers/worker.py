"""How every queue's Lambda treats its messages and their failures."""

import operator
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

import msgspec
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.aws.cloud import Cloud
from silo.handlers.runtime import cloud
from silo.model.errors import SiloError, Unavailable
from silo.model.messages import Message
from silo.service.events import logger
from silo.service.ingest import versions

M = TypeVar("M", bound=Message)
Handler = Callable[[dict[str, Any], LambdaContext], Any]

RECEIVES = 5
"""The queues' maxReceiveCount."""
MAX_DELAY = 900


def fail_version(cloud: Cloud, message: Message, reason: str) -> None:
    versions.fail(cloud, message.subject, reason)


@dataclass(frozen=True)
class Job(Generic[M]):
    kind: type[M]
    work: Callable[[Cloud, M], None]
    give_up: Callable[[Cloud, M, str], None] = fail_version


def worker(*jobs: Job[Any]) -> Handler:
    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    by_kind = {job.kind: job for job in jobs}
    decoder = msgspec.json.Decoder(reduce(operator.or_, by_kind))

    def handle(record: SQSRecord) -> None:
        message = decoder.decode(record.body)
        job = by_kind[type(message)]
        step = {"step": job.kind.__name__, "part": getattr(message, "part", None)}
        started = time.monotonic()
        with logger.append_context_keys(subject=message.subject, **step):
            try:
                job.work(cloud(), message)
            except Exception as error:
                _failed(job, record, message, error)
            else:
                logger.info("Done", seconds=round(time.monotonic() - started, 3))

    return lambda event, context: process_partial_response(event, handle, processor, context)


def _failed(job: Job[M], record: SQSRecord, message: M, error: Exception) -> None:
    if isinstance(error, SiloError) and not isinstance(error, Unavailable):
        logger.info("Failed for good", reason=str(error))
        job.give_up(cloud(), message, str(error))
        return
    if isinstance(error, Unavailable) and error.wait is not None:
        # A fresh message has all its tries. The jitter keeps workers from returning as one.
        logger.info("Waiting", reason=str(error), seconds=error.wait)
        delay = round(error.wait * random.uniform(1, 1.1))
        cloud().queues.send(message, delay=min(max(1, delay), MAX_DELAY))
        return
    logger.exception("Failed")
    receives = int(record.attributes.approximate_receive_count)
    if receives >= RECEIVES:
        job.give_up(cloud(), message, _last_words(error))
    # After the last receive this moves the message to the dead-letter queue.
    cloud().queues.retry_in(message, record.receipt_handle, 3 ** (receives - 1))
    raise error


def _last_words(error: Exception) -> str:
    if isinstance(error, Unavailable):
        return f"{error} It failed {RECEIVES} times. Try again once that is mended."
    return (
        f"The service failed {RECEIVES} times with {type(error).__name__}. Try again; "
        "if it fails again, ask an operator to read the logs."
    )
