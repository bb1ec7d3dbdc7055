"""The real handlers, wired as the shipped template wires them, with real clients in front."""

import io
import json
import logging
import os
import random
import re
import runpy
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import urllib3
from aws_lambda_powertools.event_handler.api_gateway import BaseRouter
from aws_lambda_powertools.event_handler.depends import DependencyResolutionError
from botocore.exceptions import BotoCoreError, ClientError

from silo.aws.settings import Settings
from silo.client import Silo, api, remote, staging
from silo.handlers import api as api_handler
from silo.handlers import bootstrap, runtime, sweep
from silo.handlers.api.app import app
from silo.model.base import DAY, MINUTE
from silo.model.errors import SiloError, Unavailable
from tests.faults.simulation import aws, iam
from tests.faults.simulation.scheduler import Died, Scheduler, at_once
from tests.faults.simulation.weather import Weather
from tests.support.service import (
    CONTEXT,
    body_of,
    consumers,
    gateway_event,
    handler_of,
    queue_of,
    resources,
)

URL = "https://silo.invalid"
CONSUMERS = consumers()
TIMEOUTS = {handler_of(f): f["Timeout"] for f in resources("Lambda::Function").values()}
QUEUES = {
    queue_of(id): queue for id, queue in resources("SQS::Queue").items() if "RedrivePolicy" in queue
}
RULES = [rule for rule in resources("Events::Rule").values() if "EventBusName" in rule]
[WORK_DAYS] = [
    rule["ExpirationInDays"]
    for id, bucket in resources("S3::Bucket").items()
    for rule in bucket["LifecycleConfiguration"]["Rules"]
    if id.startswith("StorageWork") and "ExpirationInDays" in rule
]
_UNHEARD = nullcontext(SimpleNamespace(add_dimension=lambda name, value: None))
_idle = defaultdict(list)
"""Loaded workers, by function. As in Lambda, each serves one invocation at a time."""


class Deployment(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.random, self.scheduler = random.Random(seed), Scheduler()
        self.weather = Weather(self.scheduler, self.random)
        self.table = aws.DynamoDb(self.weather)
        self.s3 = aws.S3(self.weather, {"work": WORK_DAYS * DAY})
        self.sqs = aws.Sqs(self.weather, self._enqueue)
        self.published, self.crashes = [], []
        self.patch = self.enter_context(pytest.MonkeyPatch.context())
        self._take_over_process(seed)
        self.cloud = self._cloud()
        self.operator = Silo(URL, self.bootstrap("operator@example.com", "default"))

    def bootstrap(self, email, org):
        return bootstrap.handler({"email": email, "org": org}, CONTEXT)["token"]

    def run(self, until):
        """Lets everything go on, with a sweep in each minute in which it could have work."""
        scheduler = self.scheduler
        scheduler.spawn("clock", lambda: self._each_minute(until))
        while scheduler.next_wake() <= until:
            scheduler.step()
        scheduler.now = max(until, scheduler.now)

    def next_due(self, kind=None):
        due = (i for i in self.table.items() if "due" in i and kind in (None, i["record"]["S"]))
        return min((int(item["due"]["N"]) for item in due), default=1 << 40)

    def request(self, method, url, headers=None, body=None, **options):
        """Stands in for urllib3's pool."""
        if url.startswith(self.s3.URL):
            return self._signed(method, url, headers or {}, body)
        parts, event = urlsplit(url), gateway_event(method, url, headers or {}, body)
        self.weather.note(f"{method} {parts.path} {parts.query}")
        reply = self._invoke("api", lambda: api_handler.handler(event, CONTEXT))
        if reply is None:
            return SimpleNamespace(status=504, data=b"", headers={})
        data = body_of(reply)
        self.weather.note(
            f"{reply['statusCode']} {data[:300] if reply['statusCode'] > 200 else ''}"
        )
        cookies = reply.get("cookies", [])
        return SimpleNamespace(
            status=reply["statusCode"], data=data, headers=reply["headers"], cookies=cookies
        )

    def _signed(self, method, url, headers, body):
        bucket, key = urlsplit(url).path[1:].split("/", 1)
        try:
            if method == "PUT":
                self.s3.put_object(Bucket=bucket, Key=key, Body=body)
                return urllib3.HTTPResponse(status=200)
            found = self.s3.get_object(Bucket=bucket, Key=key, **headers)
        except BotoCoreError as error:
            raise urllib3.exceptions.ProtocolError from error
        except ClientError as error:
            statuses = {"NoSuchKey": 404, "InvalidRange": 416}
            found, status = (
                {"Body": io.BytesIO()},
                statuses.get(error.response["Error"]["Code"], 503),
            )
        else:
            status = 206 if headers else 200
        return urllib3.HTTPResponse(found["Body"], status=status, preload_content=False)

    def _invoke(self, function, work):
        """Returns None if the Lambda died, timed out or raised."""
        if not (process := self.scheduler.current):
            return work()
        process.ends_at, process.hit = self.scheduler.now + TIMEOUTS[function], False
        process.function, app.context = function, {}
        try:
            with suppress(Died, BotoCoreError, ClientError, Unavailable):
                return work()
            return None
        finally:
            process.function, process.ends_at = None, float("inf")

    def _each_minute(self, until):
        scheduler = self.scheduler
        while scheduler.now < until:
            if scheduler.now % MINUTE == 0 and self.next_due() <= scheduler.now:
                scheduler.spawn("sweep", self._sweep)
            quiet_until = max(scheduler.now + 1, min(self.next_due(), scheduler.next_wake()))
            scheduler.sleep(min(until, -(-quiet_until // MINUTE) * MINUTE) - scheduler.now)

    def _sweep(self):
        self._invoke("sweep", lambda: sweep.handler({}, CONTEXT))

    def _enqueue(self, queue, body, delay=0):
        if self.weather.strikes("dropped"):
            return
        for _ in range(2 if self.weather.strikes("duplicated") else 1):
            late = self.random.choice([2, 90, 3600]) if self.weather.strikes("delayed") else 0.2
            wait = delay + late * self.random.random()
            self.scheduler.spawn(body, lambda: self._deliver(queue, body), wait)

    def _deliver(self, queue, body):
        function, receipt = CONSUMERS[queue], os.urandom(8).hex()
        for receives in range(1, QUEUES[queue]["RedrivePolicy"]["maxReceiveCount"] + 1):
            record = {"messageId": receipt, "receiptHandle": receipt, "body": body}
            event = {"Records": [record | {"attributes": {"ApproximateReceiveCount": receives}}]}
            handler = _idle[function].pop() if _idle[function] else _load(function)
            reply = self._invoke(function, lambda: handler(event, CONTEXT))  # noqa: B023
            _idle[function].append(handler)
            if reply and not reply["batchItemFailures"]:
                return
            self.scheduler.sleep(
                self.sqs.visibility.pop(receipt, QUEUES[queue]["VisibilityTimeout"])
            )

    def _route(self, kind, detail):
        self.published.append((kind, detail))
        for rule in RULES:
            if kind in rule["EventPattern"]["detail-type"]:
                [target] = rule["Targets"]
                template = target["InputTransformer"]["InputTemplate"]
                body = re.sub(r"<detail-(\w+)>", lambda m: json.dumps(detail[m[1]]), template)
                self._enqueue(queue_of(target["Arn"]["Fn::GetAtt"][0]), body)

    def _cloud(self):
        roles = {f"{n}_role": f"arn:aws:iam::123456789012:role/{n}" for n in ("inbox", "reader")}
        buckets = {"bucket": "silo", "work_bucket": "work", "inbox_bucket": "inbox"}
        queues = {name: name for name in CONSUMERS}
        settings = Settings(table="silo", bus="silo", queues=queues, **buckets, **roles)
        clients = {"dynamodb": self.table, "s3": self.s3, "sqs": self.sqs, "sts": aws.Sts()}
        clients |= {"events": aws.EventBridge(self.weather, self._route)}
        clients |= {"kms": aws.Kms(self.weather)}
        clients = {name: iam.Guarded(client, self._caller) for name, client in clients.items()}
        session = SimpleNamespace(client=lambda name, **_: clients[name], region_name="us-east-1")
        self.patch.setattr("boto3.Session", lambda: session)
        self.patch.setattr(Settings, "from_environment", lambda: settings)
        runtime.cloud.cache_clear()
        self.callback(runtime.cloud.cache_clear)
        return runtime.cloud()

    def _caller(self):
        return self.scheduler.current and self.scheduler.current.function

    def _take_over_process(self, seed):
        """Time, chance, threads and the network all answer to the seed from here on."""
        patch, scheduler = self.patch, self.scheduler
        self.callback(random.setstate, random.getstate())
        random.seed(seed)
        patch.setattr(os, "urandom", random.Random(f"ids {seed}").randbytes)
        patch.setattr(random, "_urandom", os.urandom)  # Where `secrets` gets its bytes.
        patch.setattr(time, "time", lambda: scheduler.now)
        patch.setattr(time, "monotonic", lambda: scheduler.now)
        patch.setattr(time, "time_ns", lambda: int(scheduler.now * 1e9))
        patch.setattr(scheduler, "sleep", _keeping_request(scheduler.sleep))
        patch.setattr(time, "sleep", scheduler.sleep)
        patch.setattr(ThreadPoolExecutor, "submit", at_once)
        for module in (api, remote, staging):
            patch.setattr(module, "pool_for", lambda url: self)
        patch.setattr("silo.aws.metrics.single_metric", lambda *given, **more: _UNHEARD)
        patch.setattr(logging.Logger, "_log", lambda *given, **more: self._logged())

    def _logged(self):
        """The handlers log what they do not expect. Only injected faults may be among that."""
        error, process = sys.exception(), self.scheduler.current
        if isinstance(error, DependencyResolutionError):
            error = error.__cause__
        injected = isinstance(error, BotoCoreError | ClientError) and process and process.hit
        if isinstance(error, Exception) and not (injected or isinstance(error, SiloError)):
            self.crashes.append(error)


def _load(function):
    path = f"{os.path.dirname(runtime.__file__)}/{function}.py"
    return runpy.run_path(path)["handler"]


def _keeping_request(sleep):
    """The API's resolver holds the request in globals, which each Lambda has to itself."""

    def kept(seconds):
        own = getattr(BaseRouter, "current_event", None), app.context
        try:
            sleep(seconds)
        finally:
            BaseRouter.current_event, app.context = own

    return kept
