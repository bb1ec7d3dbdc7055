"""What was once stored still opens. If a test here fails, change the code, not the sample."""

import importlib
import json
import lzma
import pkgutil
import re
import tarfile
from typing import get_args

import pytest
import time_machine

import silo.service
from silo.aws.items import from_item, to_item
from silo.cluster.cache.reuse import manifest_of
from silo.cluster.cache.root import Root
from silo.cluster.results.folder import RunFolder
from silo.model.base import Record
from silo.model.sources import SourceSpec
from silo.store.manifest import Manifest
from silo.store.tree import TreeWriter
from tests.formats.sample import SAMPLES, check_tree, records
from tests.store.memory import Memory
from tests.support.programs import local_up

for module in pkgutil.walk_packages(silo.service.__path__, "silo.service."):
    importlib.import_module(module.name)

KINDS = {k.__name__: k for k in Record.__subclasses__() if k.__module__.startswith("silo.")}
FOLDERS = pytest.mark.parametrize("frozen", sorted(SAMPLES.glob("*/")), ids=lambda path: path.name)
ADVICE = "Run `python -m tests.formats.freeze`, which may need to be taught to make one."


def test_every_kind_of_record_and_of_source_has_a_sample():
    assert {item["record"]["S"] for item in records()} == set(KINDS), ADVICE
    sources = {item["source"]["M"]["kind"]["S"] for item in records() if "source" in item}
    assert sources == {kind.__struct_config__.tag for kind in get_args(SourceSpec)}, ADVICE


def holds(written, frozen):
    """Fields may have been added since, but none lost or changed."""
    if isinstance(frozen, dict):
        return all(name in written and holds(written[name], frozen[name]) for name in frozen)
    if isinstance(frozen, list):
        return len(written) == len(frozen) and all(map(holds, written, frozen))
    return written == frozen


@pytest.mark.parametrize("item", records(), ids=lambda item: item["record"]["S"])
def test_a_record_opens_and_keeps_its_key_and_fields(item):
    with time_machine.travel(0):  # Before it expires.
        record = from_item(KINDS[item["record"]["S"]], item)
    assert holds(to_item(record), item)


@FOLDERS
def test_a_stored_dataset_opens(frozen, tmp_path):
    dataset, objects = frozen / "dataset", Memory()
    objects.update({path.name: path.read_bytes() for path in dataset.glob("*/*")})
    objects.bytes_read = 0
    manifest = Manifest(json.loads(objects["1.json"])["manifest"], objects.__getitem__)
    TreeWriter(tmp_path, objects).write(manifest.chunks())
    check_tree(tmp_path)


def unpacked(frozen, folder):
    with tarfile.open(frozen / "local.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@FOLDERS
def test_a_cache_root_opens_offline(frozen, tmp_path):
    root = Root(unpacked(frozen, tmp_path) / "root")
    cached = root.find("sample")
    check_tree(cached.data)
    assert (root.bound().name, manifest_of(cached).index.bytes) == ("local", cached.label.bytes)
    run = RunFolder(root.results() / "ada/trial/run-1")
    assert (run.record().inputs[0].ref, run.node(0).exit_code) == (cached.label.ref, 0)


@FOLDERS
def test_local_mode_starts_from_its_state(frozen, tmp_path):
    folder = unpacked(frozen, tmp_path / "local")
    token = json.loads((folder / "local.json").read_text())["token"]
    with local_up(folder) as stack:
        assert stack.silo.api.token == token
        stack.silo.datasets.download("sample", tmp_path / "out")
        assert [cache.state for cache in stack.silo.caches.list("local")] == ["available"]
    check_tree(tmp_path / "out")


def test_no_sample_holds_a_path_or_key_of_the_machine_that_made_it():
    archives = [lzma.decompress(path.read_bytes()) for path in SAMPLES.glob("*/*.xz")]
    plain = [path.read_bytes() for path in SAMPLES.rglob("*.json*")]
    assert archives
    for data in archives + plain:
        assert not re.search(rb'"/(tmp|home|Users|var|opt)/|site-packages|PRIVATE KEY', data)
