"""Listing, comparing, cancelling, retrying, deleting and mending versions."""

import time
from contextlib import contextmanager

import pytest
import time_machine

from silo.model.base import DAY
from silo.model.datasets import Changes, FileType
from silo.model.errors import Conflict, Damaged, Forbidden, Invalid, NotFound, Unavailable
from silo.model.sources import UploadSource
from silo.service.accounts.access import act_in, identify
from silo.service.catalog import collect
from silo.service.ingest import versions
from silo.store import parts
from tests.support.fake_store import error
from tests.support.programs import shell_for
from tests.support.trees import noise, read_tree, write_tree

KEYS = {"access_key_id": "old-key", "secret_access_key": "secret"}
EVERY_FILE = ["a.txt", "b/c.JPG", "b/d.jpg"]


@pytest.fixture(autouse=True)
def _files(store):
    store.objects = {"a.txt": b"a" * 10, "b/c.JPG": noise(300), "b/d.jpg": noise(200, 1)}


def start(silo, store, **options):
    return silo.imports.from_bucket("data", name="data", endpoint=store.url, **options)


def numbers(silo, **options):
    return [version.version for version in silo.datasets.versions("data", **options)]


def packs(service, dataset):
    return set(service.cloud.packs(dataset.id).names())


def content(silo, ref, path):
    return b"".join(silo.datasets.read(ref, path))


@contextmanager
def after_sweeping(service, days):
    with time_machine.travel(time.time() + days * DAY):
        service.sweep()
        yield


def test_a_user_looks_through_two_versions(service, silo, store):
    service.imported(store)
    store.objects = {"a.txt": b"other", "b/c.JPG": noise(300), "b/e/\x1b[2J": b""}
    second = service.imported(store)
    assert second.summary.changes == Changes(
        since=1, added=1, changed=1, removed=1, bytes_lacking=5
    )
    assert second.summary.types == [
        FileType(".jpg", 1, 300),
        FileType(".txt", 1, 5),
        FileType("other", 1, 0),
    ]
    run = shell_for(silo).run
    assert "+1 ~1 -1 since @1" in run("dataset", "versions", "data").stdout
    assert run("dataset", "diff", "data").stdout == "~ a.txt\n- b/d.jpg\n+ b/e/\\x1b[2J\n"
    assert run("dataset", "diff", "data@2", "@1").stdout.splitlines()[1] == "+ b/d.jpg"
    assert run("dataset", "ls", "data", "./b/").stdout.split() == ["300", "B", "b/c.JPG", "b/e/"]
    assert run("dataset", "cat", "data@1", "b/d.jpg", text=False, input=b"").stdout == noise(200, 1)
    assert [f.path for f in silo.datasets.ls("data@1", "b", recursive=True)] == [
        "b/c.JPG",
        "b/d.jpg",
    ]
    with pytest.raises(Invalid, match="is a folder"):
        content(silo, "data", "b")
    with pytest.raises(NotFound, match=r"no file or folder 'b/d\.jpg'"):
        content(silo, "data", "b/d.jpg")
    with pytest.raises(Invalid, match="No version is stored before"):
        silo.datasets.diff("data@1")
    assert [d.name for d in silo.datasets.list(prefix="da")] == ["data"]
    assert not list(silo.datasets.list(prefix="ata"))


def test_a_retry_takes_fresh_keys_and_reads_only_what_is_left(service, silo, store, monkeypatch):
    monkeypatch.setattr(parts, "PART_FILES", 1)
    start(silo, store, **KEYS)
    service.drain("plan")
    *early, last = service.take("copy")
    for record in early:
        service.deliver("copy", record)
    store.tamper = lambda request, key, reply: (
        reply
        if "new-key" in request.headers.get("Authorization", "")
        else error(403, "ExpiredToken")
    )
    service.deliver("copy", last)
    assert silo.datasets.get("data").state == "failed"
    for stale in ({}, KEYS):
        with pytest.raises(Invalid):
            silo.datasets.retry("data", **stale)
    with after_sweeping(service, days=6):
        silo.datasets.retry("data", **KEYS | {"access_key_id": "new-key"})
        store.requests.clear()
        service.drain()
    assert [request.path for request in store.requests] == ["/data/b/d.jpg"]
    assert (silo.datasets.get("data").error, numbers(silo)) == (None, [1])
    assert silo.datasets.verify("data").intact


def test_a_cancelled_import_can_be_retried_until_it_is_collected(service, silo, store):
    dataset = start(silo, store)
    assert shell_for(silo).json("dataset", "cancel", "data")["state"] == "cancelled"
    service.drain()
    assert shell_for(silo).json("dataset", "retry", "data")["state"] == "validating"
    service.drain("plan")
    service.drain("copy")
    silo.datasets.cancel("data")
    service.drain()
    with pytest.raises(Conflict, match="not importing"):
        silo.datasets.cancel("data")
    assert packs(service, dataset)
    with after_sweeping(service, days=8), pytest.raises(Conflict, match="Import it again"):
        silo.datasets.retry("data")
    assert not packs(service, dataset)


def test_a_stored_number_is_never_used_again(service, silo, store):
    service.imported(store)
    store.objects["new"] = b"new"
    service.imported(store)
    silo.datasets.delete("data@2")
    del store.objects["new"]
    start(silo, store)
    silo.datasets.cancel("data")
    retried = silo.datasets.retry("data")
    with pytest.raises(Conflict, match="still importing"):
        silo.datasets.restore("data@2")
    service.drain()
    same = silo.datasets.wait(retried)
    assert (retried.version, same.version, same.unchanged) == (3, 1, True)
    assert (silo.datasets.get("data").newer, numbers(silo, deleted=True)) == (None, [2, 1])
    with pytest.raises(Conflict, match="nothing to retry"):
        silo.datasets.retry("data")
    with after_sweeping(service, days=8):
        store.objects["newer"] = b"newer"
        assert service.imported(store).version == 3
        assert numbers(silo, deleted=True) == [3, 1]


def test_a_deleted_version_comes_back_for_seven_days_and_then_goes(service, silo, store):
    first = service.imported(store)
    store.objects["new"] = b"new"
    service.imported(store)
    both = packs(service, first)
    shell = shell_for(silo)
    assert "--yes" in shell.run("dataset", "delete", "data@2", code=1).stderr
    shell.run("dataset", "delete", "data@2", "--yes")
    assert silo.datasets.get("data").version == 1
    with pytest.raises(NotFound, match="was deleted"):
        silo.datasets.get("data@2")
    with after_sweeping(service, days=6.9):
        shell.run("dataset", "restore", "data@2")
        assert content(silo, "data", "new") == b"new"
        silo.datasets.delete("data@1")
    with after_sweeping(service, days=8):
        assert numbers(silo, deleted=True) == [2, 1]
    with after_sweeping(service, days=14), pytest.raises(NotFound, match="seven days"):
        silo.datasets.restore("data@1")
    assert packs(service, first) == both
    assert silo.datasets.verify("data").intact
    assert list((service.cloud.silo / first.id / "versions").names()) == ["2.json"]


def test_a_deleted_dataset_frees_its_name_and_in_the_end_its_bytes(service, silo, store):
    old = service.imported(store)
    silo.datasets.delete("data@1")
    assert not list(silo.datasets.list())
    assert [d.id for d in silo.datasets.list(deleted=True)] == [old.id]
    new = service.imported(store)
    with pytest.raises(Conflict, match="a new name"):
        silo.datasets.restore("data")
    assert silo.datasets.restore("data", name="older").id == old.id
    silo.datasets.delete("older")
    with after_sweeping(service, days=8):
        assert not list(silo.datasets.list(deleted=True))
        assert {name.partition("/")[0] for name in service.cloud.silo.names()} == {new.id}
        assert silo.datasets.verify("data").intact


def test_only_an_owner_or_the_creator_deletes(service, silo, store):
    member, stranger = service.user("member@example.com"), service.user("x@example.com", "other")
    dataset = service.imported(store)
    store.objects["new"] = b"new"
    service.imported(store, silo=member)
    for ref in ("data", "data@1"):
        with pytest.raises(Forbidden, match="owner"):
            member.datasets.delete(ref)
    with pytest.raises(Forbidden, match="owner"):
        member.datasets.share("data", "public")
    member.datasets.delete("data@2")
    silo.datasets.delete("data")
    with pytest.raises(Forbidden, match="owner"):
        member.datasets.restore("data")
    for ref in (dataset.id, f"{dataset.id}@2", "default/data"):
        with pytest.raises(NotFound):
            stranger.datasets.restore(ref)


def test_a_dead_collector_holds_the_dataset_only_for_its_lease(service, silo, store, monkeypatch):
    dataset = service.imported(store)
    store.objects["new"] = b"new"
    service.imported(store)
    silo.datasets.delete("data@2")
    with monkeypatch.context() as broken:
        broken.setattr("silo.aws.bucket.Folder.delete", lambda folder, name: 1 / 0)
        with after_sweeping(service, days=8), pytest.raises(Unavailable, match="cleaned up"):
            start(silo, store)
    with after_sweeping(service, days=8 + 2 * collect.LEASE / DAY):
        assert len(packs(service, dataset)) == 1
        assert service.imported(store).version == 3


def flip_a_byte(folder, name):
    data = folder.get(name)
    folder.put(name, data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    ("where", "harm", "named"),
    [
        ("packs", flip_a_byte, ["b/d.jpg"]),
        ("packs", lambda folder, name: folder.put(name, folder.get(name)[:-9]), EVERY_FILE),
        ("packs", lambda folder, name: folder.delete(name), EVERY_FILE),
        ("manifests", flip_a_byte, []),
    ],
    ids=["flipped", "cut short", "lost", "manifest"],
)
def test_the_remedy_that_verify_names_works(service, silo, store, tmp_path, where, harm, named):
    folder = service.cloud.silo / service.imported(store).id / where
    for name in folder.names():
        harm(folder, name)
    verdict = silo.datasets.verify("data")
    assert verdict.damaged == named
    assert "import or upload the same files again" in verdict.error
    assert silo.datasets.get("data").damaged
    with pytest.raises(Damaged, match="silo dataset verify ds-"):
        silo.datasets.download("data", tmp_path)
    mended = service.imported(store)
    assert (mended.version, mended.damaged, mended.bytes_copied) == (1, False, 510)
    assert mended.notes == ["Version 1 is stored afresh."]
    silo.datasets.download("data", tmp_path)
    assert read_tree(tmp_path) == store.objects
    assert service.imported(store).bytes_copied == 0


def test_uploading_again_mends_an_upload(service, silo, store, tmp_path):
    def upload():
        started = silo.uploads.from_folder(write_tree(tmp_path, store.objects), name="data")
        service.drain()
        return silo.datasets.wait(started)

    folder = service.cloud.packs(upload().id)
    flip_a_byte(folder, *folder.names())
    assert not silo.datasets.verify("data").intact
    assert upload().version == 1
    assert silo.datasets.verify("data").intact


def test_damage_in_an_old_version_keeps_its_packs_out_of_new_ones(service, silo, store):
    folder = service.cloud.packs(service.imported(store).id)
    flip_a_byte(folder, *folder.names())
    store.objects["0"] = b"reuses the damage"
    service.imported(store)
    store.objects["1"] = b"begun before it was found"
    started = start(silo, store)
    assert "b/d.jpg" in shell_for(silo).run("dataset", "verify", "data@1", code=1).stderr
    service.drain()
    assert "Import it again" in silo.datasets.wait(started).error
    del store.objects["1"]
    assert service.imported(store).version == 2
    with after_sweeping(service, days=8):
        assert silo.datasets.verify("data@2").intact
        assert not silo.datasets.verify("data@1").intact


def test_a_result_is_unlisted_and_has_no_quota(service, silo, store):
    service.imported(store)
    actor = act_in(identify(service.cloud, silo.api.token), None)
    result, version = versions.begin(actor, "data", UploadSource(fingerprint=""), noun="result")
    versions.check_size(version, 1, 2 * service.cloud.settings.quota_bytes)
    assert result.id not in [dataset.id for dataset in silo.datasets.list()]
    silo.datasets.cancel(result.id)
    silo.datasets.delete(result.id)
    assert not list(silo.datasets.list(deleted=True))
    assert silo.datasets.restore(result.id).id == result.id
    assert silo.datasets.get("data").state == "stored"
