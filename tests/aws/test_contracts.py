"""The failures that AWS hides inside a 200, or that its SDK does not retry, and signed URLs."""

import json
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from silo.aws import retry
from silo.aws.bus import Bus
from silo.aws.cloud import Cloud
from silo.aws.items import to_item
from silo.aws.queues import Queues
from silo.aws.settings import Settings
from silo.aws.table import Table
from silo.aws.writes import Create
from silo.model.accounts import Org
from silo.model.errors import Unavailable
from silo.model.messages import Plan
from silo.service.events import event

ORGS = [Org(id=f"org-{n}", name=f"n{n}") for n in range(3)]
SESSION = boto3.Session("id", "secret", region_name="eu-west-1")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(retry.random, "uniform", lambda low, high: 0)


@pytest.fixture
def aws():
    """Makes a client that gives just the replies that are added to it, and keeps its requests."""
    stubs = []

    def stub(service):
        stubs.append(stubber := Stubber(SESSION.client(service)))
        stubber.requests = []
        stubber.client.meta.events.register(
            "provide-client-params", lambda params, **_: stubber.requests.append(params)
        )
        stubber.activate()
        return stubber

    yield stub
    for stubber in stubs:
        stubber.assert_no_pending_responses()


def failing(*ids):
    failed = [{"Id": str(id), "SenderFault": False, "Code": "InternalError"} for id in ids]
    return {"Successful": [], "Failed": failed}


def cancelled(stub, *codes):
    reasons = {"CancellationReasons": [{"Code": code} for code in codes]}
    stub.add_client_error(
        "transact_write_items", "TransactionCanceledException", modeled_fields=reasons
    )


def test_only_the_messages_that_failed_are_sent_again(aws):
    sqs = aws("sqs")
    for reply in (failing(3, 7), failing(1), failing(), failing()):
        sqs.add_response("send_message_batch", reply)
    Queues(sqs.client, {"plan": "url"}).send(*(Plan(str(n)) for n in range(12)))
    sent = [[json.loads(e["MessageBody"])["version"] for e in r["Entries"]] for r in sqs.requests]
    assert sent == [list("0123456789"), ["3", "7"], ["7"], ["10", "11"]]
    assert sqs.requests[2]["Entries"][0]["MessageGroupId"] == "7"


def test_a_message_that_keeps_failing_is_an_error(aws):
    sqs = aws("sqs")
    for _ in range(retry.ATTEMPTS):
        sqs.add_response("send_message_batch", failing(0))
    with pytest.raises(Unavailable, match="queue work"):
        Queues(sqs.client, {"plan": "url"}).send(Plan("1"))


def test_an_event_that_was_not_taken_is_put_again_and_then_is_an_error(aws):
    events, happened = aws("events"), event("Test", "org-1")
    for failures in (1, 1, 0, *[1] * retry.ATTEMPTS):
        events.add_response("put_events", {"FailedEntryCount": failures})
    Bus(events.client, "Silo").publish(happened)
    assert len(events.requests) == 3
    with pytest.raises(Unavailable, match="publish"):
        Bus(events.client, "Silo").publish(happened)


def test_unprocessed_keys_are_read_again(aws):
    dynamodb, items = aws("dynamodb"), [to_item(org) for org in ORGS]
    left = [{"pk": item["pk"], "sk": item["sk"]} for item in items[1:]]
    for got, unprocessed in [(items[:1], {"silo": {"Keys": left}}), (items[1:], {})]:
        reply = {"Responses": {"silo": got}, "UnprocessedKeys": unprocessed}
        dynamodb.add_response("batch_get_item", reply)
    assert Table(dynamodb.client, "silo").get_many(Org, [{"id": o.id} for o in ORGS]) == ORGS
    assert dynamodb.requests[1]["RequestItems"] == {"silo": {"Keys": left, "ConsistentRead": True}}


def test_an_empty_page_does_not_end_a_query(aws):
    dynamodb, item = aws("dynamodb"), to_item(ORGS[0])
    dynamodb.add_response("query", {"Items": [], "LastEvaluatedKey": {"sk": {"S": "org0"}}})
    dynamodb.add_response("query", {"Items": [item]})
    assert list(Table(dynamodb.client, "silo").query(Org, id="org-0")) == ORGS[:1]


def test_a_conflict_is_tried_again_and_only_a_failed_condition_is_false(aws):
    dynamodb, writes = aws("dynamodb"), [Create(org) for org in ORGS[:2]]
    table = Table(dynamodb.client, "silo")
    cancelled(dynamodb, "None", "TransactionConflict")
    cancelled(dynamodb, "ThrottlingError", "None")
    dynamodb.add_response("transact_write_items", {})
    assert table.write(*writes)

    dynamodb.add_client_error("put_item", "TransactionConflictException")
    dynamodb.add_response("put_item", {})
    assert table.write(writes[0])

    cancelled(dynamodb, "ConditionalCheckFailed", "TransactionConflict")
    assert not table.write(*writes)

    cancelled(dynamodb, "ValidationError", "None")
    with pytest.raises(ClientError):
        table.write(*writes)

    for _ in range(retry.ATTEMPTS):
        cancelled(dynamodb, "TransactionConflict", "None")
    with pytest.raises(Unavailable):
        table.write(*writes)


def test_a_lagging_index_and_an_expired_item_mislead_nobody(aws):
    dynamodb, done = aws("dynamodb"), to_item(ORGS[0])
    dynamodb.add_response("query", {"Items": [done | {"due": {"N": "1"}}]})
    dynamodb.add_response("get_item", {"Item": done})
    dynamodb.add_response("get_item", {"Item": done | {"expires": {"N": "1"}}})
    table = Table(dynamodb.client, "silo")
    assert not list(table.due(Org, 10))
    assert table.get(Org, id="org-0") is None
    assert all(request["ConsistentRead"] for request in dynamodb.requests[1:])


def test_links_are_regional_sigv4_and_bind_their_range_or_size():
    cloud = Cloud(Settings(table="silo", bucket="silo"))
    cloud.session = SESSION
    folder = cloud.packs("ds-1")
    for link, header in [
        (folder.link("a", (0, 9)), "range"),
        (folder.put_link("a", 9), "content-length"),
    ]:
        url = urlsplit(link)
        assert url[:2] == ("https", "silo.s3.eu-west-1.amazonaws.com")
        assert set(parse_qs(url.query)["X-Amz-SignedHeaders"][0].split(";")) == {"host", header}
