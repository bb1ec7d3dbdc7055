import os
import signal
import subprocess
import tarfile
import threading
import zipfile
from contextlib import suppress

import urllib3

from infra.bundle import REPOSITORY
from tests.formats.sample import SAMPLES
from tests.support.programs import (
    Shell,
    copy_workers,
    free_port,
    local_up,
    need,
    processes_of,
    until,
)
from tests.support.trees import read_tree, write_tree


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_what_was_acknowledged_survives_killing_a_worker_and_then_everything(tmp_path, store):
    store.objects = {f"{n}.txt": b"%d" % n for n in range(20)}
    reading, release = threading.Event(), threading.Event()

    def stall(request, key, reply):
        if key == "7.txt":
            reading.set()
            release.wait()
        return reply

    with local_up(tmp_path) as stack:
        silo = stack.silo
        first = silo.datasets.wait(
            silo.imports.from_bucket("data", name="first", endpoint=store.url)
        )
        store.tamper = stall
        keys = {"access_key_id": "id", "secret_access_key": "secret"}
        second = silo.imports.from_bucket("data", name="second", endpoint=store.url, **keys)
        assert reading.wait(60)
        running, workers = processes_of(tmp_path), copy_workers(tmp_path)
        assert workers
        kill([*workers, *running, stack.process.pid])
    release.set()
    with local_up(tmp_path, "--port", free_port()) as stack:
        assert stack.silo.api.token == silo.api.token
        assert stack.silo.datasets.wait(second).manifest == first.manifest
        assert read_tree(stack.shell.json("pull", "first")["path"]) == store.objects
        assert "running in" in stack.shell.run("local", "up", "--dir", tmp_path, code=1).stderr
        stack.process.send_signal(signal.SIGINT)
        assert stack.process.wait() == 0
    until(lambda: not processes_of(tmp_path), seconds=5)


def test_additions_and_removals_survive_kills_in_a_folder_that_had_no_journal(tmp_path):
    with tarfile.open(SAMPLES / "format-1" / "local.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with local_up(tmp_path) as stack:
        stack.silo.members.add("first@example.com")
        kill([*processes_of(tmp_path), stack.process.pid])
    with local_up(tmp_path) as stack:
        stack.silo.members.add("second@example.com")
        stack.silo.members.remove("first@example.com")
        kill([*processes_of(tmp_path), stack.process.pid])
    with local_up(tmp_path) as stack:
        members = {member.email for member in stack.silo.members.list()}
        assert members == {"operator@localhost", "second@example.com"}
        assert stack.silo.datasets.get("sample").state == "stored"


def test_a_removed_local_cluster_is_back_at_the_next_start(tmp_path):
    with local_up(tmp_path) as stack:
        until((tmp_path / "root" / "cluster.json").exists)
        stack.silo.clusters.remove("local")
    with local_up(tmp_path) as stack:
        stack.silo.uploads.from_folder(write_tree(tmp_path / "data", {"a": b"a"}))
        assert read_tree(stack.shell.json("pull", "data")["path"]) == {"a": b"a"}


def test_a_web_page_cannot_reach_the_emulator(stack):
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=x/1/us-east-1/s3/aws4_request"}
    assert urllib3.request("GET", stack.silo.api.url, headers=signed).status == 200
    assert (
        urllib3.request("GET", stack.silo.api.url, headers=signed | {"Origin": "null"}).status
        == 403
    )
    assert urllib3.request("GET", stack.silo.api.url, headers={"Host": "example.com"}).status == 421


def test_the_demo_runs_from_a_wheel_installed_elsewhere(tmp_path):
    uv, pins = need("uv"), REPOSITORY / "infra" / "pins.txt"
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tmp_path, REPOSITORY], check=True)
    subprocess.run([uv, "venv", "-q"], cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("*.whl")
    install = [uv, "pip", "install", "-q", "--python", tmp_path / ".venv", "-c", pins]
    installed = Shell({}, (tmp_path / ".venv" / "bin" / "silo",))

    subprocess.run([*install, wheel], cwd=tmp_path, check=True)
    assert "'local' extra" in installed.run("demo", cwd=tmp_path, code=1).stderr
    subprocess.run([*install, f"{wheel}[local]"], cwd=tmp_path, check=True)
    assert "good: 1,500 reviews" in installed.run("demo", cwd=tmp_path).stdout
    [result] = tmp_path.glob("sentiment-*-result.zip")
    assert "model/weights.json" in zipfile.ZipFile(result).namelist()
