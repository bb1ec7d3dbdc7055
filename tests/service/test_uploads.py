import os
from pathlib import Path

import pytest

from silo.client import uploads
from silo.model.errors import Conflict, Invalid, NotFound
from silo.service.ingest import uploads as received
from silo.store import parts, writer
from silo.store.folder import LocalFolder
from tests.support.trees import MIB, noise, read_tree, write_tree

FILES = {f"text/{n:02}": b"words " * n for n in range(12)} | {"big": noise(3 * MIB + 1)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 2 * MIB)
    monkeypatch.setattr(parts, "PART_FILES", 5)
    return write_tree(tmp_path / "my data", FILES)


def upload(service, folder, **options):
    started = service.operator.uploads.from_folder(folder, **options)
    service.drain(twice=True)
    return service.operator.datasets.wait(started)


def test_a_folder_keeps_its_modes_links_and_empty_folders(service, folder, tmp_path):
    (folder / "big").chmod(0o755)
    (folder / "empty").mkdir()
    (folder / "latest").symlink_to("text/11")
    (folder / "text" / "absolute").symlink_to(folder / "big")
    os.mkfifo(folder / "pipe")
    dataset = upload(service, folder)
    assert (dataset.name, dataset.state, dataset.files) == ("my data", "stored", 15)
    assert "2 symlinks kept" in dataset.notes[0]
    assert "1 special file left out: 'pipe'" in dataset.notes[1]
    tree = Path(service.pulled("my data", service.keeper(tmp_path / "root")).path)
    assert read_tree(tree) == read_tree(folder)
    assert [os.readlink(tree / name) for name in ("latest", "text/absolute")] == [
        "text/11",
        "../big",
    ]
    assert [(tree / name).stat().st_mode & 0o777 for name in ("big", "text/01")] == [0o555, 0o444]
    assert (tree / "empty").is_dir()


def test_nothing_outside_the_folder_is_read_unasked(service, folder, tmp_path):
    (folder / "blobs").symlink_to(write_tree(tmp_path / "outside", {"secret": b"key"}))
    (tmp_path / "outside" / "loop").symlink_to(tmp_path)
    with pytest.raises(Invalid, match=r"'blobs'.*--follow-symlinks"):
        upload(service, folder)
    dataset = upload(service, folder, follow_symlinks=True)
    assert dataset.files == len(FILES) + 1
    assert "blobs/loop" in dataset.notes[0]


def test_an_interrupted_upload_resumes(service, silo, folder):
    def interrupt(done, total):
        if silo.datasets.get("my data").bytes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        silo.uploads.from_folder(folder, watch=interrupt)
    seen = []
    dataset = upload(service, folder, watch=lambda done, total: seen.append(done))
    assert (dataset.version, dataset.state) == (1, "stored")
    assert 2 * MIB <= seen[0] <= seen[-1] == dataset.bytes


def test_a_part_that_arrives_twice_at_once_counts_once(service, folder, monkeypatch):
    add_part, find = received.add_part, received._find

    def overtaken(actor, id, *part):
        def find_and_be_overtaken(*which):
            monkeypatch.setattr(received, "_find", find)
            found = find(*which)
            add_part(actor, id, *part)
            return found

        monkeypatch.setattr(received, "_find", find_and_be_overtaken)
        return add_part(actor, id, *part)

    monkeypatch.setattr(received, "add_part", overtaken)
    dataset = upload(service, folder)
    assert (dataset.state, dataset.files) == ("stored", len(FILES))


def test_the_next_version_sends_only_what_changed(service, folder, tmp_path):
    upload(service, folder)
    assert upload(service, folder).unchanged
    with open(folder / "big", "ab") as file:
        file.write(b"more")
    second = upload(service, folder)
    assert (second.version, second.bytes_copied) == (2, 5)
    assert read_tree(
        service.pulled("my data", service.keeper(tmp_path / "root")).path
    ) == read_tree(folder)


def test_a_file_that_changes_midway_stops_the_upload(service, silo, folder):
    with pytest.raises(Conflict, match="'text/11' changed"):
        silo.uploads.from_folder(folder, watch=lambda *_: (folder / "text/11").write_bytes(b"new"))
    assert upload(service, folder).state == "stored"


def lie_about_a_hash(chunk):
    chunk.hash = chunk.hash and "0" * 64


def leave_the_tree(chunk):
    chunk.path = "../" + chunk.path


def borrow_a_pack(chunk):
    chunk.pack = chunk.pack and "f" * 64


def claim_a_stamp(chunk):
    chunk.stamp = "etag"


@pytest.mark.parametrize("forge", [lie_about_a_hash, leave_the_tree, borrow_a_pack, claim_a_stamp])
def test_a_dishonest_client_stores_nothing(service, tmp_path, monkeypatch, forge):
    honest = uploads.write_shard

    def write_shard(chunks, put):
        for chunk in chunks:
            forge(chunk)
        return honest(chunks, put)

    monkeypatch.setattr(uploads, "write_shard", write_shard)
    dataset = upload(service, write_tree(tmp_path, {"a": b"abc"}), name="forged")
    assert (dataset.state, dataset.manifest) == ("failed", None)


def test_bytes_hidden_in_a_pack_are_refused(service, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PACK_HEADER", writer.PACK_HEADER + b"hidden")
    assert "damaged" in upload(service, write_tree(tmp_path, {"a": b"abc"}), name="padded").error


def test_only_its_owner_can_add_to_an_upload(service, silo, folder):
    request = uploads.describe(LocalFolder(folder)) | {"name": "mine"}
    id = silo.api.call("POST", "/uploads", dict, request)["dataset"]["version_id"]
    with pytest.raises(NotFound):
        service.user("ada@example.com").api.call(
            "POST", f"/uploads/{id}/links", list, {"hash": "0" * 64, "size": 1}
        )


def test_an_upload_over_the_quota_is_refused_before_it_is_sent(service, silo, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(101 * 10**9)
    with pytest.raises(Invalid, match="quota of 100 GB"):
        silo.uploads.from_folder(tmp_path)
    assert service.s3.list_objects_v2(Bucket="work")["KeyCount"] == 0


def test_an_excluded_folder_need_not_be_readable(service, folder, monkeypatch):
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("/text/"):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert upload(service, folder, exclude=["text"]).files == 1
