"""Downloads into folders that may hold a user's files, or what an interruption left."""

import os
import subprocess

import pytest

from silo.client import download as downloading
from silo.client.download import PARTIAL, download
from silo.model.errors import Conflict, NotFound
from silo.store.chunks import Chunk
from tests.store.memory import Memory
from tests.support.programs import SILO, shell_for
from tests.support.trees import MIB, noise, read_tree, write_tree

TREE = {"big.bin": noise(5 * MIB + 7), "empty": b"", "text/a.txt": b"a", "text/b.md": b"b" * 99}


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture
def fetch(memory):
    manifest = memory.store(TREE)
    return lambda folder, overwrite=False, watch=lambda done, total: None: download(
        manifest.chunks, memory, folder, overwrite, watch
    )


def test_the_command_takes_globs_and_adds_to_a_folder(service, silo, store, tmp_path):
    store.objects = TREE
    service.imported(store)
    shell, command = shell_for(silo), ("dataset", "download", "data", tmp_path)
    shell.run(*command, "--include", "text/", "--exclude", "*.md")
    assert read_tree(tmp_path) == {"text/a.txt": b"a"}
    result = shell.json(*command)
    assert (result["files"], result["files_kept"], read_tree(tmp_path)) == (4, 1, TREE)
    with pytest.raises(NotFound, match="No file matches"):
        silo.datasets.download("data", tmp_path, include=["*.csv"])
    pipeline = ["sh", "-c", '"$@" | head -c 1 >/dev/null', "sh", *SILO, "dataset", "cat", "data"]
    piped = subprocess.run([*pipeline, "big.bin"], env=os.environ | shell.env, capture_output=True)
    assert piped.stderr == b""


def test_files_that_differ_stay_unless_overwriting_is_asked_for(fetch, tmp_path):
    mine = {"big.bin": TREE["big.bin"][:-1] + b"!", "text/a.txt": b"z", "notes": b"mine"}
    write_tree(tmp_path, mine)
    with pytest.raises(Conflict, match=r"2 files .*'big\.bin', 'text/a\.txt'.*--overwrite"):
        fetch(tmp_path)
    assert read_tree(tmp_path) == mine
    assert fetch(tmp_path, overwrite=True).bytes_fetched < 100
    assert read_tree(tmp_path) == TREE | {"notes": b"mine"}
    assert fetch(tmp_path).bytes_fetched == 0


@pytest.mark.parametrize("batch", [2, 100])
def test_an_interruption_leaves_no_partial_file_and_resumes(fetch, tmp_path, monkeypatch, batch):
    def interrupt(done, total):
        if done >= 4 * MIB:
            raise KeyboardInterrupt

    monkeypatch.setattr(downloading, "SHARD_CHUNKS", batch)
    write_tree(tmp_path, {"big.bin": b"mine"})
    with pytest.raises(KeyboardInterrupt):
        fetch(tmp_path, overwrite=True, watch=interrupt)
    assert (tmp_path / "big.bin").read_bytes() == b"mine"
    assert not list((tmp_path / PARTIAL).rglob("*.*"))
    draft = max((tmp_path / PARTIAL).iterdir(), key=lambda path: path.stat().st_size)
    with draft.open("r+b") as file:
        file.write(b"torn by a power cut")
    assert 2 * MIB < fetch(tmp_path, overwrite=True).bytes_fetched < 3 * MIB
    assert read_tree(tmp_path) == TREE
    assert not (tmp_path / PARTIAL).exists()


def test_a_file_that_appears_meanwhile_is_kept(fetch, tmp_path):
    with pytest.raises(Conflict, match="'empty'"):
        fetch(tmp_path, watch=lambda done, total: (tmp_path / "empty").write_bytes(b"mine"))
    assert (tmp_path / "empty").read_bytes() == b"mine"


def test_nothing_is_written_through_a_link(fetch, tmp_path):
    outside, folder = write_tree(tmp_path / "outside", {"kept": b"kept"}), tmp_path / "folder"
    folder.mkdir()
    (folder / "text").symlink_to(outside)
    (folder / "empty").symlink_to(outside / "kept")
    with pytest.raises(Conflict, match="in the way of a folder"):
        fetch(folder, overwrite=True)
    (folder / "text").unlink()
    fetch(folder, overwrite=True)
    assert (read_tree(outside), read_tree(folder)) == ({"kept": b"kept"}, TREE)


def test_one_download_at_a_time_writes_to_a_folder(fetch, tmp_path):
    with pytest.raises(Conflict, match="Another download"):
        fetch(tmp_path, watch=lambda done, total: fetch(tmp_path))


def test_links_empty_folders_and_the_executable_bit_survive(memory, tmp_path):
    chunks = [Chunk("a/", "dir", 0), Chunk("b", "link", 0, target="c"), Chunk("c", "exec", 0)]
    for kept in (0, 2):
        result = download(lambda: chunks, memory, tmp_path, False, lambda done, total: None)
        assert (result.files, result.files_kept) == (2, kept)
    assert (tmp_path / "a").is_dir()
    assert os.readlink(tmp_path / "b") == "c"
    assert os.access(tmp_path / "c", os.X_OK)
