"""The real handlers on moto, wired as the shipped template wires them."""

import base64
import importlib
import json
import logging
import threading
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
import urllib3
from moto.server import ThreadedMotoServer

from silo.client import Silo
from silo.client.accounts import sign_in
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.handlers import runtime
from tests.support.web import serving

RESOURCES = json.loads(files("silo.local").joinpath("template.json").read_text())["Resources"]
CONTEXT = SimpleNamespace(function_name="test", aws_request_id="test")


def resources(kind):
    return {
        id: r.get("Properties", {}) for id, r in RESOURCES.items() if r["Type"] == f"AWS::{kind}"
    }


def handler_of(function):
    """The name of a function's module in `silo.handlers`."""
    return function["Handler"].split(".")[2]


def queue_of(id):
    """The name in the settings of the queue with that id in the template."""
    return id.partition("Queue")[0].lower()


def gateway_event(method, url, headers, body):
    """What API Gateway gives the `api` function for a request."""
    parts = urlsplit(url)
    return {
        "version": "2.0",
        "rawPath": unquote(parts.path),
        "rawQueryString": parts.query,
        "queryStringParameters": dict(parse_qsl(parts.query, keep_blank_values=True)),
        "headers": {name.lower(): value for name, value in headers.items()},
        "requestContext": {"stage": "$default", "http": {"method": method, "path": parts.path}},
        "body": body.decode(errors="replace") if body else None,
        "isBase64Encoded": False,
    }


def body_of(reply):
    body = reply["body"] or ""
    return base64.b64decode(body) if reply["isBase64Encoded"] else body.encode()


def consumers():
    """The handler of each queue, by the queue's name in the settings."""
    functions = resources("Lambda::Function")
    return {
        queue_of(m["EventSourceArn"]["Fn::GetAtt"][0]): handler_of(
            functions[m["FunctionName"]["Ref"]]
        )
        for m in resources("Lambda::EventSourceMapping").values()
    }


@contextmanager
def moto_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


class Service(ExitStack):
    def __init__(self, moto_url, monkeypatch):
        super().__init__()
        self._one_at_a_time = threading.RLock()  # As in a Lambda's process.
        urllib3.request("POST", f"{moto_url}/moto-api/reset")
        aws = {"ENDPOINT_URL": moto_url, "DEFAULT_REGION": "us-east-1"}
        for name, value in (aws | {"ACCESS_KEY_ID": "lambda", "SECRET_ACCESS_KEY": "x"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        self.sqs, self.s3 = boto3.client("sqs"), boto3.client("s3")
        for name, value in self._create_resources().items():
            monkeypatch.setenv(f"SILO_{name}", value)
        runtime.cloud.cache_clear()
        self.cloud.session = boto3.DEFAULT_SESSION  # Its loaded models make clients quick to build.
        self.url = self.enter_context(serving(self._gateway))
        first = self.invoke("bootstrap", {"email": "operator@example.com", "org": "default"})
        self.operator = Silo(self.url, first["token"])

    @property
    def cloud(self):
        return runtime.cloud()

    def invoke(self, function, event):
        with self._one_at_a_time:
            return importlib.import_module(f"silo.handlers.{function}").handler(event, CONTEXT)

    def take(self, queue):
        """Receives what is waiting on a queue, as Lambda's records. `deliver` handles one."""
        return [
            {
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "attributes": message["Attributes"],
                "eventSource": "aws:sqs",
            }
            for message in self._receive(self.cloud.settings.queues[queue])
        ]

    def deliver(self, queue, record):
        """Returns whether it was handled. One that was not is offered again at once, five times."""
        failed = self.invoke(consumers()[queue], {"Records": [record]})["batchItemFailures"]
        message = {
            "QueueUrl": self.cloud.settings.queues[queue],
            "ReceiptHandle": record["receiptHandle"],
        }
        if failed and int(record["attributes"]["ApproximateReceiveCount"]) < 5:
            self.sqs.change_message_visibility(**message, VisibilityTimeout=0)
        else:
            self.sqs.delete_message(**message)
        return not failed

    def drain(self, *queues, twice=False):
        """Works through the queues named, or all, until they are empty."""
        while waiting := [(q, record) for q in queues or consumers() for record in self.take(q)]:
            for queue, record in waiting:
                if twice:
                    self.invoke(consumers()[queue], {"Records": [record]})
                self.deliver(queue, record)

    @contextmanager
    def working(self):
        """Drains in the background, for callers that wait."""
        stop = threading.Event()

        def work():
            while not stop.wait(0.05):
                with self._one_at_a_time:
                    self.drain()

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def sweep(self):
        self.invoke("sweep", {})

    def events(self):
        """What has been published on the bus since the last call."""
        return [json.loads(message["Body"]) for message in self._receive(self._heard)]

    def user(self, email, org=None, role="member"):
        """The SDK for a new user: in `default`, or else the owner of a new organisation `org`."""
        name = org and self.operator.orgs.create(org).name
        host = Silo(self.url, self.operator.api.token, name)
        invite = host.members.add(email, "owner" if org else role).invite
        token = sign_in(self.url, invite).token
        if org:
            host.members.remove("operator@example.com")
        return Silo(self.url, token)

    def imported(self, store, name="data", silo=None, **options):
        """Imports the fake store to its end, whichever that is."""
        silo = silo or self.operator
        started = silo.imports.from_bucket("data", name=name, endpoint=store.url, **options)
        self.drain()
        return silo.datasets.wait(started)

    def keeper(self, folder, name="gpu", silo=None):
        """Registers a cluster whose root is `folder`."""
        return Keeper(Root(folder), self.url, (silo or self.operator).clusters.register(name).token)

    def pulled(self, dataset, keeper, silo=None):
        cluster = keeper.check_in().cluster.id
        [cache] = (silo or self.operator).caches.add(dataset, [cluster])
        self.drain()
        return keeper.provide(cache, lambda state, done: None)

    def _receive(self, url):
        request = {"MaxNumberOfMessages": 10, "MessageSystemAttributeNames": ["All"]}
        while batch := self.sqs.receive_message(QueueUrl=url, **request).get("Messages"):
            yield from batch

    def _create_resources(self):
        [table] = resources("DynamoDB::Table").values()
        shape = ("AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes", "BillingMode")
        boto3.client("dynamodb").create_table(TableName="silo", **{k: table[k] for k in shape})
        for bucket in ("silo", "work", "inbox"):
            self.s3.create_bucket(Bucket=bucket)
        queues = {
            f"QUEUE_{name.upper()}": self.sqs.create_queue(
                QueueName=name, Attributes={"VisibilityTimeout": "43200"}
            )["QueueUrl"]
            for name in consumers()
        }
        self._heard = self.sqs.create_queue(QueueName="heard")["QueueUrl"]
        bus = boto3.client("events")
        bus.create_event_bus(Name="silo")
        self._forward(bus, "heard", {"source": ["silo"]})
        for rule in resources("Events::Rule").values():
            if "EventBusName" in rule:
                queue = queue_of(rule["Targets"][0]["Arn"]["Fn::GetAtt"][0])
                self._forward(bus, queue, rule["EventPattern"], rule["Targets"][0])
        key = boto3.client("kms").create_key()["KeyMetadata"]["Arn"]
        names = {"TABLE": "silo", "BUS": "silo", "BUCKET": "silo", "WORK_BUCKET": "work"}
        roles = {
            f"{name.upper()}_ROLE": f"arn:aws:iam::123456789012:role/{name}"
            for name in ("inbox", "reader")
        }
        names |= roles | {"INBOX_BUCKET": "inbox"}
        return names | queues | {"KEY": key, "LOCAL": "true", "HEARTBEAT_SECONDS": "1"}

    def _forward(self, bus, queue, pattern, declared=()):
        bus.put_rule(Name=queue, EventBusName="silo", EventPattern=json.dumps(pattern))
        target = {"Id": queue, "Arn": f"arn:aws:sqs:us-east-1:123456789012:{queue}"}
        if "InputTransformer" in declared:
            # EventBridge puts quotes around a string by itself, and moto does not.
            given = declared["InputTransformer"]
            quoted = given["InputTemplate"].replace("<", '"<').replace(">", '>"')
            target["InputTransformer"] = given | {"InputTemplate": quoted}
        bus.put_targets(Rule=queue, EventBusName="silo", Targets=[target])

    def _gateway(self, request):
        event = gateway_event(request.command, request.path, request.headers, request.body)
        reply = self.invoke("api", event)
        cookies = [("Set-Cookie", cookie) for cookie in reply.get("cookies", [])]
        return reply["statusCode"], [*reply["headers"].items(), *cookies], body_of(reply)
