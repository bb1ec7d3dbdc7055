"""A new version takes its unchanged files from one that is cached."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

from silo.cluster.cache import reuse
from tests.support.trees import MIB, noise, read_tree

OLD = {"a": noise(100, 1), "big": noise(5 * MIB, 2), "c/d": noise(100, 3), "c/empty": b""}
NEW = OLD | {"b": noise(7, 4)}


@pytest.fixture
def old(site):
    site.stored("data", OLD)
    return Path(site.service.pulled("data", site.keeper).path)


def pull(site, objects):
    site.stored("data", objects)
    pulled = site.service.pulled("data", site.keeper)
    assert read_tree(pulled.path) == objects
    return pulled


@pytest.mark.parametrize("batch", [1, 2, 3, 100])
def test_files_are_shared_wherever_a_batch_ends(site, old, monkeypatch, batch):
    monkeypatch.setattr("silo.store.tree.SHARD_CHUNKS", batch)
    pulled = pull(site, NEW)
    assert pulled.bytes_fetched == 7
    assert all((old / name).samefile(Path(pulled.path, name)) for name in ("a", "big", "c/d"))


@pytest.mark.parametrize("python", [sys.executable, "false", "/no/such/python"])
def test_many_files_are_linked_by_another_process_or_else_by_this_one(
    site, old, monkeypatch, python
):
    link, ours = os.link, []
    monkeypatch.setattr(reuse, "WORTH_A_PROCESS", 1)
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setattr(os, "link", lambda *paths, **at: (ours.append(paths), link(*paths, **at)))
    (old / "a").chmod(0o644)
    pulled = pull(site, NEW)
    assert pulled.bytes_fetched == 107
    assert all((old / name).samefile(Path(pulled.path, name)) for name in ("big", "c/d"))
    assert (("big", "big") in ours) == (python in ("false", "/no/such/python"))


def test_a_large_file_that_changed_at_its_end_is_copied_and_never_written_through(site, old):
    pulled = pull(site, OLD | {"big": OLD["big"][:-1] + b"!"})
    assert (pulled.bytes_fetched, read_tree(old)) == (MIB, OLD)


def test_a_file_that_was_written_to_is_not_shared(site, old):
    (old / "a").chmod(0o644)
    (old / "a").write_bytes(noise(100, 9))
    (old / "a").chmod(0o444)
    assert pull(site, NEW).bytes_fetched == 107


def test_a_version_that_has_lost_its_manifest_gives_only_what_still_hashes(site, old):
    shutil.rmtree(old.parent / "manifest")
    assert pull(site, NEW).bytes_fetched == 207


@pytest.mark.usefixtures("old")
def test_files_that_cannot_be_linked_are_fetched(site, monkeypatch):
    link = os.link

    def refuse(*paths, **folders):
        if folders:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))
        link(*paths)

    monkeypatch.setattr(os, "link", refuse)
    assert pull(site, NEW).bytes_fetched == 207


@pytest.mark.usefixtures("old")
def test_a_pinned_version_gives_its_files_when_the_nearest_must_go(site):
    site.service.operator.caches.pin("data", "gpu")
    pull(site, {"other": noise(6 * MIB, 5)})
    site.service.operator.clusters.configure("gpu", max_bytes=12 * MIB)
    assert pull(site, NEW).bytes_fetched == 7
