"""Plan, copy and seal, under the deliveries and deaths that SQS and Lambda allow."""

import time

import pytest
import time_machine

from silo.aws.bucket import Folder
from silo.model.errors import Conflict
from silo.service.ingest import plan
from silo.store import parts
from tests.support.fake_store import error
from tests.support.trees import MIB, noise, read_tree

KEYS = {"access_key_id": "the-key-id", "secret_access_key": "the-secret"}


@pytest.fixture(autouse=True)
def _several_parts(store, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 2 * MIB)
    monkeypatch.setattr(parts, "PART_FILES", 10)
    store.objects = {f"text/{n:02}": b"words " * n for n in range(25)} | {"big": noise(5 * MIB + 1)}


def start(silo, store, name="data", **options):
    return silo.imports.from_bucket("data", name=name, endpoint=store.url, **options)


def test_a_bucket_becomes_the_same_tree(service, store, tmp_path):
    dataset = service.imported(store)
    total = sum(map(len, store.objects.values()))
    assert (dataset.state, dataset.files, dataset.bytes, dataset.bytes_copied) == (
        "stored",
        26,
        total,
        total,
    )
    assert read_tree(service.pulled("data", service.keeper(tmp_path)).path) == store.objects


def test_progress_is_visible_on_the_way(service, silo, store):
    assert start(silo, store).state == "validating"
    service.drain("plan")
    service.deliver("copy", service.take("copy")[0])
    seen = silo.datasets.get("data")
    assert (seen.state, seen.files, seen.bytes_done) == ("importing", 26, 2 * MIB)


def test_every_message_twice_gives_the_same_version(service, silo, store):
    once = service.imported(store, "once")
    start(silo, store, "twice")
    service.drain(twice=True)
    twice = silo.datasets.get("twice")
    assert (twice.manifest, twice.bytes_copied) == (once.manifest, once.bytes_copied)
    assert [e["detail-type"] for e in service.events()].count("Version Stored") == 2


def test_a_worker_that_dies_midway_is_made_good_by_the_sweep(service, silo, store, monkeypatch):
    once = service.imported(store, "once")
    start(silo, store)
    service.drain("plan")
    put = Folder.put

    def die_after_a_pack(folder, name, data):
        put(folder, name, data)
        raise SystemExit

    first, *others = service.take("copy")
    with monkeypatch.context() as dying:
        dying.setattr(Folder, "put", die_after_a_pack)
        with pytest.raises(SystemExit):
            service.deliver("copy", first)
    for record in others:
        service.deliver("copy", record)
    service.drain()
    assert silo.datasets.get("data").state == "importing"
    with time_machine.travel(time.time() + 61):
        service.sweep()
        service.drain()
    assert silo.datasets.get("data").manifest == once.manifest


def test_an_import_whose_messages_are_always_lost_fails_in_the_end(service, silo, store):
    start(silo, store)
    for hours in range(1, 20):
        with time_machine.travel(time.time() + hours * 3600):
            service.sweep()
    assert "stopped making progress" in silo.datasets.get("data").error


def test_a_planner_continues_itself(service, silo, store, monkeypatch):
    monkeypatch.setattr(plan, "TURN_SECONDS", 0)
    monkeypatch.setattr(parts, "PART_FILES", 4000)
    store.objects = {f"{n:04}": b"" for n in range(4500)}
    start(silo, store)
    service.deliver("plan", *service.take("plan"))
    assert 0 < silo.datasets.get("data").files < 4500
    service.drain()
    assert (silo.datasets.get("data").state, silo.datasets.get("data").files) == ("stored", 4500)


def test_a_fault_that_persists_fails_with_its_reason(service, silo, store, monkeypatch):
    start(silo, store)
    monkeypatch.setattr("random.uniform", lambda low, high: 0)
    store.tamper = lambda request, key, reply: error(500, "Oops") if key == "text/07" else reply
    service.drain()
    failed = silo.datasets.get("data")
    assert failed.state == "failed"
    assert "500" in failed.error
    assert service.events()[-1]["detail-type"] == "Version Failed"


def test_keys_are_encrypted_never_logged_and_erased(service, silo, store, caplog):
    def everything():
        return service.cloud.session.client("dynamodb").scan(TableName="silo")["Items"]

    started = start(silo, store, **KEYS)
    assert [item for item in everything() if "keys" in item]
    assert "the-secret" not in f"{everything()}{started}"
    service.drain()
    assert not [item for item in everything() if "keys" in item]
    assert "the-secret" not in caplog.text + str(service.events())
    assert all("the-key-id" in request.headers["Authorization"] for request in store.requests)


def test_a_source_without_keys_never_gets_the_lambdas(service, store):
    assert service.imported(store).state == "stored"
    assert not [request for request in store.requests if "Authorization" in request.headers]


def test_an_event_that_could_not_be_published_is_published_later(service, silo, monkeypatch):
    service.events()
    with monkeypatch.context() as outage:
        outage.setattr(service.cloud.bus, "publish", lambda event: 1 / 0)
        silo.clusters.register("gpu")
    assert service.events() == []
    with time_machine.travel(time.time() + 61):
        service.sweep()
        service.sweep()
    assert [event["detail-type"] for event in service.events()] == ["Cluster Registered"]


def test_the_next_version_reads_and_fetches_only_what_changed(service, store, tmp_path):
    keeper = service.keeper(tmp_path)
    service.imported(store)
    first = service.pulled("data", keeper)
    store.objects |= {"text/03": b"changed", "new": b"new"}
    del store.objects["text/04"]
    second = service.imported(store)
    pulled = service.pulled("data", keeper)
    assert (second.version, second.bytes_copied, pulled.bytes_fetched) == (2, 10, 10)
    assert read_tree(pulled.path) == store.objects
    assert read_tree(first.path)["text/03"] == b"words " * 3


def test_an_unchanged_source_adds_no_version(service, store):
    service.imported(store)
    again = service.imported(store)
    assert (again.version, again.state, again.unchanged, again.bytes_copied) == (
        1,
        "stored",
        True,
        0,
    )
    store.objects["new"] = b"new"
    assert service.imported(store).version == 2


def test_one_import_at_a_time_and_no_silent_change_of_source(service, silo, store):
    start(silo, store)
    with pytest.raises(Conflict, match="still importing"):
        start(silo, store)
    service.drain()
    with pytest.raises(Conflict, match="--replace-source"):
        silo.imports.from_bucket("s3://data/text", name="data", endpoint=store.url)
