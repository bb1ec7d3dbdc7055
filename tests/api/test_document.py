"""The document is complete and true, and the manual's reference follows it."""

import json
import socket

import pytest
import schemathesis
import urllib3
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks
from schemathesis.specs.openapi import checks as openapi

from silo.handlers.api import app, routes
from silo.handlers.api.document import document
from silo.service.catalog import zips
from tests.api import reference
from tests.service.kit import store_result

TRUTH = [
    checks.not_a_server_error,
    openapi.status_code_conformance,
    openapi.content_type_conformance,
    openapi.response_headers_conformance,
    openapi.response_schema_conformance,
]
QUICK = settings(max_examples=5, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def operations():
    return [(p, m.upper(), o) for p, item in document()["paths"].items() for m, o in item.items()]


def test_every_route_is_described():
    served = {(r.openapi_path, r.method) for r in routes.all_routes(app)}

    assert served - {(p, m) for p, m, _ in operations()} == {("/v1/openapi.json", "GET")}
    assert len({o["operationId"] for _, _, o in operations()}) == len(operations())
    assert [p for p, _, o in operations() if not o["security"]] == ["/v1/login"]
    schemathesis.openapi.from_dict(document()).validate()


def test_shared_parameters_follow_from_the_signature():
    def shared(path, method):
        listed = document()["paths"][path][method]["parameters"]
        return [p["$ref"].rpartition("/")[2] for p in listed if "$ref" in p]

    assert shared("/v1/datasets", "get") == ["org", "after", "limit"]
    assert shared("/v1/orgs", "post") == ["Idempotency-Key"]
    assert shared("/v1/agent/heartbeat", "put") == []
    assert [p["name"] for p in document()["paths"]["/v1/limits"]["get"]["parameters"]] == ["org"]
    assert shared("/v1/versions/{version_id}/links", "post") == ["org"]


def test_the_manual_has_the_current_reference():
    current = reference.PAGE.read_text()

    assert current == reference.updated(current), "run: python -m tests.api.reference"


@pytest.fixture
def _only_our_servers(store, monkeypatch):
    """Whatever is generated, the service calls no source but the test's own."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **options):
        assert host == "127.0.0.1", f"{host} was looked up"
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("SILO_HUB_ENDPOINT", store.url)


@pytest.mark.usefixtures("_only_our_servers")
def test_no_reply_is_an_error_or_contradicts_the_document(
    service, silo, store, tmp_path, monkeypatch
):
    assert service.cloud.settings.hub_endpoint == store.url
    monkeypatch.chdir(tmp_path)  # Schemathesis keeps notes in the working folder.
    store.objects = {"a/b.txt": b"text"}
    dataset, keeper = service.imported(store), service.keeper(tmp_path / "root")
    service.pulled(dataset.ref, keeper)
    agent = silo.clusters.rotate("gpu")
    silo.containers.create("gpu", "gpu", dataset=dataset.ref)
    store_result(service, tmp_path / "run")
    monkeypatch.setattr(zips, "WAIT_SECONDS", 0)
    # Half the requests name things that exist, so that they get past "not found".
    real = {
        **dict.fromkeys(("ref", "dataset", "dataset_id"), dataset.id),
        **dict.fromkeys(("version_id", "since"), dataset.version_id),
        **dict.fromkeys(("cluster_id", "cluster", "name"), "gpu"),
        "clusters": ["gpu"],
        "run": "r1",
        "bucket": "data",
        "email": "ada@example.com",
    }
    served = json.loads(urllib3.request("GET", f"{service.url}/v1/openapi.json").data)
    answered = set()

    def exercise(operation):
        by_cluster = operation.definition.raw["x-caller"] == "a cluster"
        token = agent.token if by_cluster else silo.api.token

        @QUICK
        @given(st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), st.booleans())
        def call(case, made_up):
            if not made_up:
                case.query.pop("org", None)
                case.headers.pop("Idempotency-Key", None)
                for place in (case.path_parameters, case.query, case.body):
                    if isinstance(place, dict):
                        place.update({name: real[name] for name in real.keys() & place.keys()})
            if isinstance(case.body, dict) and "bucket" in case.body:
                case.body["endpoint"] = store.url
            signed = {"Authorization": f"Bearer {token}"}
            reply = case.call_and_validate(
                service.url, headers=signed, checks=TRUTH, allow_redirects=False
            )
            if reply.status_code == 200:
                answered.add(operation.label)

        call()

    every = [found.ok() for found in schemathesis.openapi.from_dict(served).get_all_operations()]
    # Reading comes before what could take things away, and agents before their token is replaced.
    for operation in sorted(
        every,
        key=lambda o: (
            "/agent" not in o.path,
            o.method.upper() != "GET",
            o.method.upper() == "DELETE",
        ),
    ):
        exercise(operation)

    assert len(answered) > len(every) / 3, "too few requests got past the first check"
