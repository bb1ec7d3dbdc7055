"""The EventBridge bus on which state changes are published."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from silo.aws.retry import until_none_left
from silo.model.base import Event

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient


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
