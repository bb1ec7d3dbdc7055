"""The one DynamoDB table. Every read is consistent, and every write conditional."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from silo.aws.items import Item, R, from_item, key_of, key_prefix, to_request
from silo.aws.retry import attempts, until_none_left
from silo.aws.writes import Write
from silo.model.base import Page
from silo.model.errors import Invalid
from silo.store.flow import batched

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

MAX_SORT_KEY_BYTES = 1024
_PASSING = {"TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}


class Table:
    def __init__(self, client: "DynamoDBClient", name: str) -> None:
        self._client, self._name = client, name

    def get(self, kind: type[R], /, **key: object) -> R | None:
        wanted = key_of(kind, key)
        if not all(0 < len(part["S"].encode()) <= MAX_SORT_KEY_BYTES for part in wanted.values()):
            return None
        return self._get(kind, wanted)

    def get_many(self, kind: type[R], keys: Iterable[Mapping[str, object]]) -> list[R]:
        """Those that exist, in no order."""
        items: list[Item] = []

        def read(batch: Sequence[Any]) -> Sequence[Any]:
            reply = self._client.batch_get_item(
                RequestItems={self._name: {"Keys": batch, "ConsistentRead": True}}
            )
            items.extend(reply["Responses"].get(self._name, []))
            left = reply["UnprocessedKeys"].get(self._name)
            return left["Keys"] if left else []

        distinct = {str(key): key for key in (key_of(kind, fields) for fields in keys)}
        for batch in batched(distinct.values(), 100):
            until_none_left("read records", batch, read)
        return _records(kind, items)

    def by_id(self, kind: type[R], ids: Iterable[str | None]) -> dict[str, R]:
        records = self.get_many(kind, ({"id": id} for id in ids if id))
        return {getattr(record, "id"): record for record in records}  # noqa: B009

    def page(
        self,
        kind: type[R],
        /,
        *,
        after: str | None = None,
        limit: int | None = None,
        backwards: bool = False,
        prefix: str = "",
        **key: object,
    ) -> Page[R]:
        """Records whose sort key starts with the fields given, and then with `prefix`."""
        partition, start = kind.KEY[0].format_map(key), key_prefix(kind.KEY[1], key)
        within = after is None or (after.startswith(prefix) and bool(start + after))
        if not within or len((start + (after or prefix)).encode()) > MAX_SORT_KEY_BYTES:
            raise Invalid("'after' must be the 'next' of the page before.", field="after")
        request: Item = {
            "KeyConditionExpression": "pk = :pk",
            "ExpressionAttributeValues": {":pk": {"S": partition}},
        }
        if start + prefix:
            request["KeyConditionExpression"] += " AND begins_with(sk, :start)"
            request["ExpressionAttributeValues"][":start"] = {"S": start + prefix}
        if after is not None:
            request["ExclusiveStartKey"] = {"pk": {"S": partition}, "sk": {"S": start + after}}
        if limit:
            request["Limit"] = limit
        reply = self._client.query(
            TableName=self._name, ConsistentRead=True, ScanIndexForward=not backwards, **request
        )
        last = reply.get("LastEvaluatedKey")
        return Page(_records(kind, reply["Items"]), last["sk"]["S"][len(start) :] if last else None)

    def query(self, kind: type[R], /, **key: Any) -> Iterator[R]:
        page = self.page(kind, **key)
        yield from page.items
        while page.next is not None:
            page = self.page(kind, after=page.next, **key)
            yield from page.items

    def due(self, kind: type[R], until: int) -> Iterator[R]:
        """Records that await the sweep. The index lags, so each is read again from the table."""
        for page in self._client.get_paginator("query").paginate(
            TableName=self._name,
            IndexName="due",
            KeyConditionExpression="#record = :record AND #due <= :until",
            ExpressionAttributeNames={"#record": "record", "#due": "due"},
            ExpressionAttributeValues={
                ":record": {"S": kind.__name__},
                ":until": {"N": str(until)},
            },
        ):
            for hit in page["Items"]:
                record = self._get(kind, {"pk": hit["pk"], "sk": hit["sk"]})
                if record and record.due is not None and record.due <= until:
                    yield record

    def write(self, *writes: Write) -> bool:
        """All of them or none. False means that a condition did not hold."""
        for _ in attempts("write a busy record"):
            try:
                self._send([to_request(write) for write in writes])
            except ClientError as error:
                reasons = _reasons(error)
                if "ConditionalCheckFailed" in reasons:
                    return False
                if not reasons & _PASSING:
                    raise
            else:
                break
        return True

    def _get(self, kind: type[R], key: Item) -> R | None:
        reply = self._client.get_item(TableName=self._name, Key=key, ConsistentRead=True)
        return from_item(kind, reply.get("Item"))

    def _send(self, requests: list[tuple[str, Item]]) -> None:
        single: dict[str, Any] = {
            "Put": self._client.put_item,
            "Update": self._client.update_item,
            "Delete": self._client.delete_item,
        }
        if len(requests) == 1 and requests[0][0] in single:
            single[requests[0][0]](TableName=self._name, **requests[0][1])
        else:
            items: Any = [{action: {"TableName": self._name, **args}} for action, args in requests]
            self._client.transact_write_items(TransactItems=items)


def _reasons(error: ClientError) -> set[str]:
    cancelled: Any = error.response.get("CancellationReasons", [])
    own = error.response["Error"]["Code"].removesuffix("Exception")
    return {own, *(reason.get("Code") for reason in cancelled)}


def _records(kind: type[R], items: Iterable[Item]) -> list[R]:
    return [record for item in items if (record := from_item(kind, item))]
