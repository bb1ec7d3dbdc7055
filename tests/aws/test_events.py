"""Replays the samples in events/."""

import importlib
import json

import msgspec
import pytest

from infra.bundle import REPOSITORY
from silo.model.messages import Message
from tests.support.service import consumers, handler_of, resources

EVENTS = REPOSITORY / "events"
FUNCTIONS = {handler_of(f) for f in resources("Lambda::Function").values()}


def kinds_of(base):
    return [kind for child in base.__subclasses__() for kind in (child, *kinds_of(child))]


def sample(function, name):
    return json.loads((EVENTS / function / f"{name}.json").read_text())


def test_every_function_has_samples():
    assert {path.parent.name for path in EVENTS.glob("*/*.json")} == FUNCTIONS


def test_every_kind_of_message_has_a_sample_that_its_function_takes(service):
    for function in FUNCTIONS:
        importlib.import_module(f"silo.handlers.{function}")
    kinds = {(consumers()[kind.QUEUE], kind.__name__): kind for kind in kinds_of(Message)}
    paths = (path for function in consumers().values() for path in (EVENTS / function).iterdir())
    assert {(path.parent.name, path.stem) for path in paths} == set(kinds)
    for (function, name), kind in kinds.items():
        event = sample(function, name)
        body = event["Records"][0]["body"].encode()
        assert msgspec.json.encode(msgspec.json.decode(body, type=kind)) == body
        assert service.invoke(function, event) == {"batchItemFailures": []}


def test_the_gateways_events(service, silo):
    for name in ("list-datasets", "curl-post"):
        event = sample("api", name)
        assert service.invoke("api", event)["statusCode"] == 401
        event["headers"]["authorization"] = f"Bearer {silo.api.token}"
        assert service.invoke("api", event)["statusCode"] == 200
    assert [cluster.name for cluster in silo.clusters.list()] == ["gpu-east"]


def test_the_bootstrap_event(service):
    assert service.invoke("bootstrap", sample("bootstrap", "operator"))["operator"]


@pytest.mark.parametrize(("name", "resent"), [("schedule", 0), ("everything", 1)])
def test_the_sweeps_events(service, silo, store, name, resent):
    store.objects = {"a": b"a"}
    silo.imports.from_bucket("data", endpoint=store.url)
    assert len(service.take("plan")) == 1
    service.invoke("sweep", sample("sweep", name))
    assert len(service.take("plan")) == resent
