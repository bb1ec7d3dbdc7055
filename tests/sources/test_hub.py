"""The Hugging Face Hub: a mock for datasets, paging and errors, and one real model."""

import json
import socket
import time
from itertools import count

import pytest
import time_machine

from silo.model.errors import Invalid
from silo.service.ingest import split_files
from silo.sources.web import Web
from silo.store import parts
from tests.support.fake_hub import FakeHub, refused
from tests.support.programs import shell_for
from tests.support.trees import MIB, noise

URL = "hf://datasets/acme/corpus"
FILES = {"z.md": b"read me", "data/b c+%.bin": noise(5000), "data/a.txt": b"a", "empty": b""}
BIG = noise(2 * MIB + 5)


@pytest.fixture
def hub(configure, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", MIB)
    with FakeHub() as running:
        configure(hub_endpoint=running.url)
        running.commit(FILES)
        yield running


@pytest.fixture
def imported(service, silo):
    def run(url=URL, **options):
        started = silo.imports.from_hub(url, **options)
        service.drain("plan", "copy")
        return silo.datasets.wait(started)

    return run


def flipping(name, times):
    tries = count()

    def tamper(request, path, reply):
        status, headers, body = reply
        if path == name and len(body) > 5 and next(tries) < times:
            body = bytes([body[0] ^ 1]) + body[1:]
        return status, headers, body

    return tamper


def test_every_page_is_read_at_the_commit_that_was_pinned(service, silo, hub, tree):
    hub.page_size, pinned = 3, hub.commit(FILES | {"big": BIG})
    started = silo.imports.from_hub(URL)
    hub.commit({"other": b"files"})
    service.drain(twice=True)
    dataset = silo.datasets.wait(started)
    assert tree(dataset) == FILES | {"big": BIG}
    assert dataset.name == "corpus"
    assert pinned in dataset.notes[0]


def test_the_next_commit_reads_only_what_changed(hub, imported, tree, monkeypatch):
    hub.commit(FILES | {"big": BIG})
    imported()
    hub.commit(FILES | {"big": BIG, "z.md": b"new"}, "refs/pr/1")
    monkeypatch.setattr(split_files, "read_in_order", None)
    second = imported(f"{URL}@refs/pr/1")
    assert (second.version, second.bytes_copied, tree(second)["big"]) == (2, 3, BIG)


def test_globs_a_folder_or_a_file_narrow_it(hub, imported, tree):
    assert [*tree(imported(name="a", include=["data/"], exclude=["*.bin"]))] == ["data/a.txt"]
    assert [*tree(imported(f"{URL}/data", name="b"))] == ["a.txt", "b c+%.bin"]
    link = "https://huggingface.co/datasets/acme/corpus/blob/main/data/a.txt?download=true"
    assert tree(imported(link, name="c")) == {"a.txt": b"a"}


@pytest.mark.parametrize("name", ["z.md", "data/b c+%.bin", "big"])
def test_wrong_bytes_are_read_again_and_then_fail_by_name(hub, imported, tree, name):
    hub.commit(FILES | {"big": BIG})
    hub.tamper = flipping(name, times=1)
    assert tree(imported(name="once")) == FILES | {"big": BIG}
    hub.tamper = flipping(name, times=100)
    failed = imported(name="always")
    assert failed.state == "failed"
    assert f"{name!r} do not match the hash" in failed.error


def test_a_retry_does_not_keep_the_parts_of_a_wrong_file(service, silo, hub, imported, tree):
    hub.commit({"big": BIG})
    hub.tamper = flipping("big", times=100)
    assert imported().state == "failed"
    hub.tamper = flipping("big", times=0)
    retried = silo.datasets.retry("corpus")
    service.drain()
    assert tree(silo.datasets.get(retried.ref)) == {"big": BIG}


def test_a_file_too_large_to_check_is_refused(hub, imported, monkeypatch):
    monkeypatch.setattr(split_files, "MAX_BYTES", 2 * MIB)
    hub.commit({"big": BIG})
    assert "'big' is over" in imported().error


def test_a_token_opens_a_gate_and_stays_on_the_hub(service, silo, hub):
    def gate(request, path, reply):
        shut = path and request in hub.requests and "Authorization" not in request.headers
        return refused(401, "GatedRepo") if shut else reply

    hub.tamper, shell = gate, shell_for(silo, HF_TOKEN="hf_secret")
    assert "is gated" in shell.run("dataset", "import", URL, code=1).stderr
    with service.working():
        assert shell.json("dataset", "import", URL, "--hf-token", "--wait")["state"] == "stored"
    assert hub.requests[-1].headers["Authorization"] == "Bearer hf_secret"
    assert {request.headers["Authorization"] for request in hub.storage_requests} == {None}


def test_mistakes_come_back_at_once(silo, hub):
    for url, words in [
        ("hf://acme/corpus", "no model acme/corpus.*hf://datasets/"),
        (f"{URL}@nope", "no revision 'nope'"),
        (f"{URL}/nope", "no files to import"),
        ("hf://datasets/../x", "not a dataset or a model"),
    ]:
        with pytest.raises(Invalid, match=words):
            silo.imports.from_hub(url)
    hub.tamper = lambda request, path, reply: refused(402, "EgressLimitReached") if path else reply
    with pytest.raises(Invalid, match="allowance"):
        silo.imports.from_hub(URL)


def test_a_redirect_meets_the_address_guard(silo, hub, monkeypatch):
    """Only the Hub's own port passes for public here."""
    dial = Web._socket

    def guarded(web, info):
        if hub.url.endswith(f":{info[4][1]}"):
            return socket.socket(*info[:3])
        with monkeypatch.context() as strict:
            strict.setattr(web, "_allow_private", False)
            return dial(web, info)

    monkeypatch.setattr(Web, "_socket", guarded)
    monkeypatch.setattr("silo.sources.web.shared_web", Web)
    with pytest.raises(Invalid, match="public address"):
        silo.imports.from_hub(URL)
    assert not hub.storage_requests


def test_a_short_rate_limit_is_sat_out(service, silo, hub, tree):
    started, tries = silo.imports.from_hub(URL), count()
    limit = 429, {"Retry-After": "1"}, b""
    hub.tamper = lambda request, path, reply: limit if path and not next(tries) else reply
    service.drain()
    assert tree(silo.datasets.wait(started)) == FILES


def test_a_rate_limit_at_the_request_is_waited_out_too(service, silo, hub, tree):
    hub.tamper = lambda *_: (429, {"RateLimit": '"api";r=0;t=100'}, b"")
    started = silo.imports.from_hub(URL)
    service.drain()
    hub.tamper = lambda request, path, reply: reply
    with time_machine.travel(time.time() + 120):
        service.drain()
    dataset = silo.datasets.get(started.ref)
    assert tree(dataset) == FILES
    assert hub.branches["main"] in dataset.notes[0]


def test_a_long_rate_limit_is_shared_keeps_progress_and_uses_up_no_retries(
    service, silo, hub, tree, monkeypatch
):
    monkeypatch.setattr(split_files, "PART_FILES", 5)
    files = {f"{n:02}": b"%d" % n for n in range(35)}
    hub.commit(files)
    silo.imports.from_hub(URL)
    limit = 429, {"RateLimit": '"resolvers";r=0;t=200'}, b""
    for window in range(7):
        served, before = count(), len(hub.requests)
        hub.tamper = lambda request, path, reply, served=served: (
            limit if path and next(served) >= 5 else reply
        )
        with time_machine.travel(time.time() + 240 * window):
            service.drain("plan", "copy")
        assert len(hub.requests) - before <= 11, "only one part meets the limit"
        assert silo.datasets.get("corpus").bytes_done > 4 * window
    assert tree(silo.datasets.get("corpus")) == files


def test_a_real_model(imported, tree, monkeypatch):
    try:
        socket.getaddrinfo("huggingface.co", 443)
    except OSError:
        pytest.skip("huggingface.co cannot be reached")
    monkeypatch.setattr(parts, "PART_BYTES", 8 * MIB)
    wanted = ["config.json", "onnx/model_quantized.onnx"]
    files = tree(imported("hf://Xenova/all-MiniLM-L6-v2", include=wanted))
    assert [*files] == wanted
    assert json.loads(files["config.json"])["hidden_size"] == 384
    assert len(files["onnx/model_quantized.onnx"]) > 16 * MIB
