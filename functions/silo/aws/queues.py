"""The work queues."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from silo.aws.retry import until_none_left
from silo.model.messages import Message
from silo.store.flow import batched

if TYPE_CHECKING:
    from types_boto3_sqs import SQSClient


class Queues:
    def __init__(self, client: "SQSClient", urls: Mapping[str, str]) -> None:
        self._client, self._urls = client, urls

    def send(self, *messages: Message, delay: int = 0) -> None:
        """The messages must all be for one queue."""
        for batch in batched(messages, 10):
            until_none_left("queue work", batch, lambda left: self._send(left, delay))

    def retry_in(self, message: Message, receipt: str, seconds: int) -> None:
        self._client.change_message_visibility(
            QueueUrl=self._urls[message.QUEUE], ReceiptHandle=receipt, VisibilityTimeout=seconds
        )

    def _send(self, batch: Sequence[Message], delay: int) -> list[Message]:
        reply = self._client.send_message_batch(
            QueueUrl=self._urls[batch[0].QUEUE],
            Entries=[
                # Groups make the queue fair: a huge import cannot starve small ones.
                {
                    "Id": str(number),
                    "MessageBody": msgspec.json.encode(message).decode(),
                    "MessageGroupId": message.subject,
                    "DelaySeconds": delay,
                }
                for number, message in enumerate(batch)
            ],
        )
        return [batch[int(entry["Id"])] for entry in reply.get("Failed", [])]
