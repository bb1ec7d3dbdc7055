"""State changes. An event is written with its change, so none is lost and none is false."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aws_lambda_powertools import Logger

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Update, Write
from silo.model.base import DAY, MINUTE, Event, now
from silo.model.errors import Conflict

logger = Logger(service="silo")
KEPT = 400 * DAY


def event(type: str, org: str, by: str | None = None, **detail: str | int | None) -> Event:
    """`by` is an email address, or None for what the service does by itself."""
    return Event(
        org=org,
        id=f"{time.time_ns():016x}{os.urandom(4).hex()}",
        type=type,
        at=now(),
        by=by,
        detail=detail,
        due=now() + MINUTE,
        expires=now() + KEPT,
    )


def commit(cloud: Cloud, happened: Event, *writes: Write) -> bool:
    """Makes the writes and announces them. False if a condition did not hold."""
    if not cloud.table.write(*writes, Create(happened)):
        return False
    with left_to_sweep():
        publish(cloud, happened)
    return True


def commit_or_conflict(cloud: Cloud, what: str, happened: Event, *writes: Write) -> None:
    """For writes that can fail only because someone else changed `what` after it was read."""
    if not commit(cloud, happened, *writes):
        raise Conflict(f"{what} changed at the same moment. Try again.")


def publish(cloud: Cloud, happened: Event) -> None:
    cloud.bus.publish(happened)
    cloud.table.write(Update(happened, set={"due": None}))


@contextmanager
def left_to_sweep() -> Iterator[None]:
    """For a step after a write that is `due`: if it fails, the sweep does it later."""
    try:
        yield
    except Exception:
        logger.warning("A step was left to the sweep", exc_info=True)
