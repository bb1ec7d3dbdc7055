"""What goes wrong with disks, links and processes while a cache is filled and used."""

import ctypes
import errno
import fcntl
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from silo.cluster.cache import claim
from silo.model.errors import SiloError, Unavailable
from tests.support.programs import SILO, Shell, need, until
from tests.support.trees import MIB, noise, read_tree


def test_a_disk_that_is_too_small_is_refused_before_the_download(site, wire):
    site.stored("data", {"big": noise(3 * MIB)})
    small = ("--dev-bind", "/", "/", "--size", str(MIB), "--tmpfs", site.root.path)
    refused = Shell(site.owner.env, (need("bwrap"), *small, *SILO)).run("pull", "data", code=1)
    assert "needs 3.15 MB. The disk has 1.0" in refused.stderr
    assert wire.sent == []
    assert site.states() == {"data@1": "failed"}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_disk_that_fills_stops_the_download_which_then_resumes(site, monkeypatch, code):
    objects = {f"{n:02}": noise(100_000, n) for n in range(30)}
    site.stored("data", objects)
    writes, pwrite = [], os.pwrite

    def filling(*args):
        writes.append(args)
        if len(writes) > 20:
            raise OSError(code, os.strerror(code))
        return pwrite(*args)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", filling)
        with pytest.raises(SiloError, match=r"needs 3 MB, and .* is free"):
            site.service.pulled("data", site.keeper)
    assert len(writes) == 21
    pulled = site.service.pulled("data", site.keeper)
    assert (read_tree(pulled.path), pulled.bytes_fetched) == (objects, 1_000_000)


def test_a_broken_connection_and_a_lapsed_link_cost_one_chunk(site, wire):
    site.stored("data", objects := {"huge": noise(5 * MIB)})
    faults = [
        lambda body: (206, {"Content-Length": len(body)}, body[: len(body) * 9 // 10]),
        lambda body: (403, {}, b""),
    ]
    wire.tamper = lambda body: faults.pop(0)(body) if faults else (206, {}, body)
    assert read_tree(site.service.pulled("data", site.keeper).path) == objects
    assert wire.sent[1:] == [0, MIB]


def test_one_file_that_never_arrives_leaves_nothing_available(site, wire, monkeypatch):
    monkeypatch.setattr("silo.store.reader.PAUSES", [0])
    site.stored("data", objects := {f"f{n}": noise(MIB, n) for n in range(10)})

    def tamper(body):
        before = body.partition(objects["f9"])[0]
        return (206, {"Content-Length": len(body)}, before) if before else (500, {}, b"")

    wire.tamper = tamper
    with pytest.raises(Unavailable, match=r"'f9'.*500"):
        site.service.pulled("data", site.keeper)
    assert (site.root.cached(), site.states()) == ([], {"data@1": "failed"})


def test_kills_never_show_part_of_a_tree_and_never_start_over(site, wire, silo):
    objects = {f"{n // 10}/{n}": noise(100_000, n) for n in range(40)} | {"z": noise(4 * MIB)}
    dataset, rng = site.stored("data", objects), random.Random(4)
    silo.clusters.configure("gpu", bandwidth=10_000_000)
    staging = site.root.staging(dataset.id, 1) / "data"
    for reached in sorted(rng.sample(range(30), 3)):
        with site.owner.start("pull", "data", stderr=subprocess.DEVNULL) as pull:
            until((staging / f"{reached // 10}/{reached}").exists)
            time.sleep(rng.uniform(0, 0.1))
            pull.kill()
        assert all(read_tree(cached.data) == objects for cached in site.root.trees())
    pulled = site.owner.json("pull", "data")
    assert read_tree(pulled["path"]) == objects
    assert pulled["bytes_fetched"] <= dataset.bytes - reached * 100_000


def test_a_silent_claim_from_another_machine_is_named_and_expires(site, silo, monkeypatch):
    monkeypatch.setattr(claim, "EXPIRY_SECONDS", 0.3)
    dataset, states = site.stored("data", {"a": b"1"}), []
    site.root.claims(dataset.id, 1).mkdir(parents=True)
    (site.root.claims(dataset.id, 1) / "1").write_text("process 7 on far-away pid:[1]")
    [cache] = silo.caches.add("data", ["gpu"])
    site.keeper.provide(cache, lambda state, done: states.append(state))
    assert (states[0], states[-1]) == ("waiting for process 7 on far-away", "available")


def test_nothing_needs_flock(site, monkeypatch):
    def unsupported(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, unsupported)
    assert read_tree(site.cached("data", {"a": b"1"}).data) == {"a": b"1"}


def test_sixteen_runs_at_once_cause_one_download(site, wire):
    need("bwrap")
    site.stored("data", {"a": b"hello", "big": noise(MIB)})
    launch = site.launch_file('dataset_id = "data"\ncommand = "cat /data/a"')
    runs = [site.owner.start("run", launch, stdout=subprocess.PIPE) for _ in range(16)]
    assert [(run.communicate()[0], run.returncode) for run in runs] == [(b"hello", 0)] * 16
    assert sum(wire.sent) == MIB + 5


def test_a_job_reads_on_when_the_agent_is_killed(site, silo):
    need("bwrap")
    site.stored("data", {"a": b"still here"})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with site.service.working(), site.owner.start("agent") as agent:
        try:
            silo.caches.wait(silo.caches.add("data", ["gpu"]))
            job = site.offline.start(
                "exec", "data", "--", "sh", "-c", "echo; cat - /data/a", **pipes
            )
            job.stdout.readline()
        finally:
            agent.send_signal(signal.SIGKILL)
    assert job.communicate()[0] == b"still here"


def test_a_wiped_disk_shows_and_is_filled_again(site, silo):
    site.cached("data", {"a": b"1"})
    assert (silo.clusters.get("gpu").bytes_used, silo.clusters.get("gpu").bytes_fetched) == (1, 1)
    site.root.path.rename(site.folder / "gone")
    [cache] = site.keeper.check_in().wanted
    assert (site.states(), silo.clusters.get("gpu").bytes_used) == ({"data@1": "queued"}, 0)
    site.keeper.provide(cache, lambda state, done: None)
    assert (site.states(), silo.clusters.get("gpu").bytes_fetched) == ({"data@1": "available"}, 2)


def test_verify_finds_damage_and_repair_fetches_only_that(site):
    objects = {"big": noise(3 * MIB), "cut": b"12345", "d/e/gone": b"x", "d.txt": b"fine"}
    old = site.cached("data", objects | {"other": b"1"})
    data = site.cached("data", objects).data
    site.offline.run("cache", "verify")
    for path in (data, data / "d/e", data / "big", data / "cut"):
        path.chmod(path.stat().st_mode | 0o200)
    with (data / "big").open("r+b") as file:
        file.write(b"rot")
    (data / "big").chmod(0o444)
    os.truncate(data / "cut", 2)
    (data / "d/e/gone").unlink()
    (data / "notes").write_text("mine")
    [found] = site.offline.json("cache", "verify", "data", code=1)
    assert (found["damaged"], found["strays"]) == (["big", "cut", "d/e/gone"], ["notes"])
    [mended] = site.owner.json("cache", "verify", "data", "--repair")
    assert read_tree(data) == objects
    assert MIB < mended["bytes_fetched"] < MIB + 100
    assert Path(mended["strays_moved_to"], "notes").read_text() == "mine"
    next((old.folder / "manifest").iterdir()).write_text("rot")
    site.owner.run("cache", "verify", "--repair")
    assert read_tree(old.data) == objects | {"other": b"1"}


def test_the_bandwidth_cap_spaces_out_reads(site, silo, monkeypatch):
    site.stored("data", {"a": noise(3 * MIB)})
    silo.clusters.configure("gpu", bandwidth=1000)
    pauses = []
    monkeypatch.setattr(
        "silo.cluster.cache.throttle.time",
        SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append),
    )
    site.service.pulled("data", site.keeper)
    assert max(pauses) == pytest.approx(3 * MIB / 1000, abs=1)


def test_a_write_that_the_disk_lost_is_never_called_available(site, monkeypatch):
    def syncfs(descriptor):
        ctypes.set_errno(errno.EIO)
        return -1

    dataset = site.stored("data", {"a": b"lost"})
    monkeypatch.setattr("silo.store.disk._libc.syncfs", syncfs)
    with pytest.raises(OSError, match="Input/output error"):
        site.service.pulled("data", site.keeper)
    assert not site.root.get(dataset.id, 1)
    assert [cache.state for cache in site.service.operator.caches.list()] == ["failed"]
