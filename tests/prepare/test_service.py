"""`silo dataset prepare`, and stored datasets as a source."""

import gzip
import json
from pathlib import Path

import pytest

from silo.client.remote import RemoteVersion
from silo.model.datasets import DatasetInfo
from silo.model.errors import Invalid, NotFound
from silo.model.prepared import Stretch
from silo.prepare import parsing
from silo.prepare.input import units
from silo.service.preparing import engine, plan
from silo.store.manifest import Manifest
from silo.store.reader import read_in_order
from tests.prepare.kit import CHAT, EOS, REGIONS, Output, conversation, jsonl, run, texts
from tests.prepare.test_inputs import FILES
from tests.support.programs import shell_for

SPLITS = {"train": {"split_fraction": 0.7}, "val": {"split_fraction": 0.3}}


@pytest.fixture(autouse=True)
def small_work(monkeypatch):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 32 << 10)
    monkeypatch.setattr(plan, "PAGE_PIECES", 2)
    monkeypatch.setattr(plan, "COUNTED_AT_ONCE", 2)


@pytest.fixture
def raw(service, store, bench):
    """Stores files as the dataset `raw`, and puts them in the input folder too."""

    def add(files):
        store.objects = files
        for name, data in files.items():
            bench.add(name, data)
        return service.imported(store, "raw")

    return add


@pytest.fixture
def prepared(service, silo, bench):
    def prepare(options=(), twice=False, **keys):
        started = silo.preparations.start("raw", bench.document(**keys), **dict(options))
        service.drain("prepare", "plan", twice=twice)
        return silo.datasets.wait(started)

    return prepare


def fetched(silo, dataset):
    assert dataset.state == "stored", dataset.error
    remote, folder = RemoteVersion(silo.api, dataset.version_id), Path(dataset.version_id)
    for chunk, data in read_in_order(remote, Manifest(dataset.manifest, remote.get).chunks()):
        (folder / chunk.path).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / chunk.path, "ab") as file:
            file.write(data)
    return Output(folder)


def sample_files(output):
    paths = [*output.path.rglob("*.h5"), *output.path.rglob("*.parquet")]
    return {path.relative_to(output.path): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "keys",
    [
        {"output_format": "parquet"},
        {"shuffle": True, "data_splits": SPLITS, "token_limit": 40_000},
    ],
)
def test_the_service_and_the_command_give_the_same_samples(silo, bench, raw, prepared, keys):
    raw({name: FILES[name] for name in ("plain.jsonl", "a.parquet", "a.jsonl.gz")})

    remote, local = fetched(silo, prepared(twice=True, **keys)), bench.run(**keys)

    assert len(sample_files(local)) > 2
    assert sample_files(remote) == sample_files(local)
    assert remote.stats == local.stats


def test_the_command_reads_a_stored_dataset(silo, bench, raw, monkeypatch):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 700 << 10)
    large = FILES["plain.jsonl"] * 30
    raw({"a.jsonl": large, "b.jsonl.gz": gzip.compress(large), "c.parquet": FILES["a.parquet"]})
    keys = {"processes": 2, "max_seq_length": 2048}
    config = parsing.parse(bench.document(data={"type": "silo", "source": "raw"}, **keys))

    output = run(config, lambda: silo)

    assert sample_files(output) == sample_files(bench.run(**keys))
    assert output.params["origin"]["dataset"] == "raw@1"


def test_repeating_costs_nothing(service, silo, bench, raw, prepared):
    raw({"a.jsonl": jsonl(texts("one two"))})
    started = silo.preparations.start("raw", bench.document())
    assert silo.preparations.start("raw", bench.document()).version_id == started.version_id
    service.drain()

    again = silo.preparations.start("raw", bench.document(processes=7))

    assert (again.label, again.state, again.unchanged) == ("raw-prepared@1", "stored", True)
    assert service.take("prepare") == []
    assert prepared(max_seq_length=32).label == "raw-prepared@2"
    raw({"a.jsonl": jsonl(texts("three"))})
    assert fetched(silo, prepared(max_seq_length=32)).documents() == ["three"]


def test_lineage_names_the_parent_and_keeps_no_dropped_text(service, silo, raw, prepared):
    content = [{"text": "Dear"}, {"name": " Ms Secret"}, {"text": " reader"}]
    parent = raw({"a.jsonl": jsonl([[{"content": content}], []]), "b.jsonl": b"{left out"})
    keys = {"semantic_drop_mask": {"name": True}, "tokenizer_params": {"token": "hf_secret"}}

    dataset = prepared({"include": ["a*"]}, **keys, **REGIONS)

    lineage = silo.preparations.lineage(dataset)
    assert (lineage.parent, lineage.parent_version_id) == ("raw@1", parent.version_id)
    assert lineage.config["setup"]["data"]["include"] == ["a*"]
    assert lineage.samples[0].stretches == [
        Stretch("Dear", "untrained"),
        Stretch("10 characters", "dropped"),
        Stretch(f" reader{EOS}", "trained"),
    ]
    assert "Skipped 1 record:" in dataset.notes
    stored = [path.read_text() for path in fetched(silo, dataset).path.rglob("*.json")]
    assert len(stored) == 2
    assert "secret" not in "".join(stored).lower()
    with pytest.raises(NotFound, match="not made by a preparation"):
        silo.preparations.lineage(parent)
    with pytest.raises(NotFound):
        service.user("eve@example.com", org="other").preparations.lineage(dataset)


def test_one_glob_may_be_given_as_a_string(silo, raw, prepared):
    raw({"en/a.jsonl": jsonl(texts("yes")), "fr/a.jsonl": jsonl(texts("oui"))})

    assert fetched(silo, prepared({"include": "en/*"})).documents() == ["yes"]


def test_images_are_looked_for_in_the_dataset_alone(silo, raw, prepared):
    paths = ["a.jpg", "../../input/pictures/a.jpg", __file__]
    raw({"a.jsonl": jsonl({"i": p, "c": "A cat"} for p in paths), "pictures/a.jpg": b"x"})
    keys = {
        "read_hook": "pretraining_image_captions_hook",
        "read_hook_kwargs": {"image_key": "i", "caption_key": "c"},
        "is_multimodal": True,
    }

    output = fetched(silo, prepared(image_dir="./pictures", **keys))

    assert output.array("img_path").tolist() == [[b"a.jpg"]]
    assert "within the dataset" in prepared(image_dir="../input", **keys).error


def test_the_api_refuses_code_paths_and_other_peoples_datasets(service, silo, bench, raw):
    parent = raw({"a.jsonl": jsonl(texts("private"))})
    refused = {
        "runs nobody's code": {"read_hook": "os:getcwd"},
        "no metadata_files": {"metadata_files": "list.txt"},
        "does not implement": {"mode": "dpo"},
    }

    for message, keys in refused.items():
        request = {"dataset": "raw", "config": bench.document(**keys), "tokenizer": "0" * 64}
        with pytest.raises(Invalid, match=message):
            silo.api.call("POST", "/preparations", DatasetInfo, request)
    with pytest.raises(NotFound):
        service.user("eve@example.com", org="other").preparations.start(parent.id, bench.document())


def test_faults_fail_the_version_by_name(service, silo, bench, raw, prepared, monkeypatch):
    raw(
        {"a.jsonl": FILES["plain.jsonl"] + b"{broken\n", "b.jsonl": jsonl([conversation("a", "b")])}
    )
    chat, loop = {"include": ["b*"]}, "{% for _ in range(99999) %}"
    request = {"dataset": "raw", "config": bench.document(), "tokenizer": "0" * 64}

    assert "a.jsonl, line 601" in prepared().error
    assert "b.jsonl, line 1: it has no 'text' field" in prepared(chat).error
    assert "unsafe" in prepared(chat, chat_template="{{ ''.__class__.__mro__ }}", **CHAT).error
    started = silo.api.call("POST", "/preparations", DatasetInfo, request)
    service.drain()
    assert "tokenizer's files did not arrive" in silo.datasets.wait(started).error
    monkeypatch.setattr(engine, "CPU_SECONDS", 0.5)
    endless = prepared(chat, chat_template=loop * 2 + "{% endfor %}" * 2, **CHAT)
    assert "longer than the service allows" in endless.error


def test_lost_messages_only_delay_it(service, silo, bench, raw):
    raw({"a.jsonl": FILES["plain.jsonl"]})
    started = silo.preparations.start("raw", bench.document(shuffle=True))

    for _ in range(4):
        service.take("prepare")
        service.invoke("sweep", {"everything": True})
        for record in service.take("prepare"):
            service.deliver("prepare", record)
    service.drain()

    output = fetched(silo, silo.datasets.get(started.ref))
    assert sample_files(output) == sample_files(bench.run(shuffle=True))


def test_the_commands(service, silo, bench, raw):
    raw({"a.jsonl": jsonl([conversation("Hi", "Hello")])})
    shell, arguments = shell_for(silo), ("raw", "--config", bench.config_file(**CHAT))

    previewed = shell.run("dataset", "prepare", *arguments, "--preview")
    with service.working():
        done = shell.run("dataset", "prepare", *arguments, "--name", "chat", "--wait", "--json")

    assert json.loads(done.stdout)["state"] == "stored"
    assert "⟦Hello<|im_end|>⟧" in previewed.stdout
    assert previewed.stdout in shell.run("dataset", "lineage", "chat").stdout


def test_the_preview_refuses_what_the_service_would(silo, bench, raw):
    raw({"a.jsonl": jsonl(texts("stored"))})
    Path("list.txt").write_text("input/a.jsonl")
    config = bench.config_file(metadata_files="list.txt")

    done = shell_for(silo).run("dataset", "prepare", "raw", "--config", config, "--preview", code=1)

    assert "reads no metadata_files" in done.stderr
