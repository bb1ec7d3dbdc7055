"""The EventBridge bus on which state changes are published. It has the stack's name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from aws_lambda_powertools import Logger

from silo.aws.metrics import Metric, count
from silo.aws.retry import until_none_left
from silo.model.base import Event

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient

logger = Logger(service="silo")
_COUNTED: dict[str, Metric] = {
    "Version Stored": "VersionsStored",
    "Version Failed": "VersionsFailed",
    "Cache Available": "CachesAvailable",
    "Cache Failed": "CachesFailed",
}


class Bus:
    def __init__(self, client: "EventBridgeClient", name: str) -> None:
        self._client, self._name = client, name

    def publish(self, event: Event) -> None:
        detail = {"event": event.id, "org": event.org, "by": event.by, **event.detail}

        def put(events: Sequence[Event]) -> Sequence[Event]:
            reply = self._client.put_events(
                Entries=[
                    {
                        "EventBusName": self._name,
                        "Source": "silo",
                        "DetailType": event.type,
                        "Detail": msgspec.json.encode(detail).decode(),
                    }
                ]
            )
            return events if reply["FailedEntryCount"] else []

        until_none_left("publish an event", [event], put)
        # Workers log a version's id as their subject too, so one search follows an import.
        ids = {k: v for k, v in detail.items() if k in ("org", "dataset", "cluster_id")}
        logger.info(event.type, extra={"subject": detail.get("version_id"), **ids})
        if metric := _COUNTED.get(event.type):
            count(self._name, metric)
