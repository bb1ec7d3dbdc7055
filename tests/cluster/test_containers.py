import os
import re
import shlex
import shutil
import subprocess
import time

import pytest
import time_machine
import yaml

from silo.client.containers import ContainerSession
from silo.cluster.cache.holds import holders
from silo.cluster.job import runtimes
from silo.model.errors import Conflict, Invalid
from tests.support.programs import need


@pytest.fixture
def image(tmp_path, monkeypatch):
    """A root folder with `cat` and `touch` in it."""
    monkeypatch.setenv("APPTAINER_NO_PRIVS", "1")
    for folder in ("bin", "data", "dev", "etc", "proc", "sys", "tmp"):
        (tmp_path / "image" / folder).mkdir(parents=True)
    for name in ("cat", "touch"):
        program = shutil.copy(need(name), tmp_path / "image/bin")
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True)):
            (copy := tmp_path / f"image{library}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
    return tmp_path / "image"


def test_a_container_mounts_runs_refuses_a_change_and_stops(site, silo):
    need("bwrap")
    cached, shell = site.cached("data", {"a": b"one\n"}), site.researcher
    site.stored("elsewhere", {"a": b"2"})
    shell.run("container", "create", "dev box")
    assert "container mount" in shell.run("container", "start", "dev box", code=1).stderr
    with pytest.raises(Conflict, match=r"not available on 'gpu'.*'data@1'"):
        silo.containers.mount("dev box", "elsewhere")
    assert [cache.label for cache in silo.containers.choices("dev box")] == ["data@1"]
    shell.run("container", "mount", "dev box", "data")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {"SHELL": "sh"}}
    with shell.start("container", "start", "dev box", **pipes) as running:
        running.stdin.write(b"sleep 1000 & cat /data/a\n"), running.stdin.flush()
        assert running.stdout.readline() == b"one\n"
        assert "container dev box" in holders(cached.folder)[0]
        assert [c.state for c in silo.containers.list()] == ["running"]
        assert os.uname().nodename in shell.run("container", "show", "dev box").stdout
        with pytest.raises(Conflict, match="is running"):
            silo.containers.mount("dev box", "data")
        assert silo.containers.stop("dev box").state == "stopped"
        assert running.stdout.read() == b""
    assert holders(cached.folder) == []
    silo.containers.delete("dev box")
    assert list(silo.containers.list()) == []


def test_a_container_whose_machine_died_stops_by_itself(site, silo):
    site.cached("data", {"a": b"1"})
    silo.containers.create("dev", "gpu", dataset="data")
    lost = ContainerSession(silo.api, "dev", "first")
    lost.start("node1")
    with pytest.raises(Conflict, match="node1"):
        ContainerSession(silo.api, "dev", "second").start("node2")
    with time_machine.travel(time.time() + 120):
        ContainerSession(silo.api, "dev", "second").start("node2")
        assert lost.renew().stop
        assert lost.end().host == "node2"
    with pytest.raises(Invalid, match="not an image"):
        silo.containers.create("other", "gpu", image="--privileged")


def test_apptainer_gets_the_dataset_from_a_container_and_from_the_flags(site, silo, image):
    apptainer = need("apptainer")
    site.cached("data", {"a": b"one"})
    silo.containers.create("dev", "gpu", str(image), "data")
    start = ("container", "start", "dev", "--runtime", "apptainer", "--")
    assert site.researcher.run(*start, "cat", "/data/a").stdout == "one"
    flags = shlex.split(site.researcher.run("mount", "data", "--for", "apptainer").stdout)
    writing = [apptainer, "exec", *flags, image, "touch", "/data/b"]
    assert b"Read-only" in subprocess.run(writing, capture_output=True).stderr


def test_mount_pins_and_prints_for_each_launcher(site, silo):
    data = site.cached("data", {"a": b"1"}).data
    manifest = site.researcher.run(
        "mount", "data", "--for", "kubernetes", "--cluster", "gpu"
    ).stdout
    assert yaml.safe_load(manifest)["spec"]["volumes"][0]["hostPath"]["path"] == str(data)
    assert next(silo.caches.list()).pinned
    [container] = yaml.safe_load(runtimes.pod(data, "a: b", "shared"))["spec"]["containers"]
    assert site.root.path / container["volumeMounts"][0]["subPath"] == data
    offline = site.offline.run("mount", "data", "--for", "pyxis")
    assert offline.stdout == f"--container-mounts={data}:/data:ro\n"
    assert holders(data.parent)
    docker = runtimes.command("docker", "ubuntu", "dev", data, ["ls"])
    assert docker[:3] == ["docker", "run", "--mount"]
    assert docker[3] == f"type=bind,source={data},target=/data,readonly"
    assert docker[-2:] == ["ubuntu", "ls"]


def test_locate_shows_the_silo_and_each_clusters_folder(site, silo):
    cached = site.cached("data", {"a": b"1"})
    silo.clusters.register("west"), silo.caches.add("data", ["west"])
    _, *rows = site.researcher.run("locate", "dataset", "data").stdout.splitlines()
    assert [row.split() for row in rows] == [
        ["silo", "stored", f"s3://silo/datasets/{cached.label.dataset}/"],
        ["gpu", "available", str(cached.data)],
        ["west", "queued"],
    ]
