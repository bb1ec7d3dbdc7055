"""The real command, the local stack and MinIO."""

import json
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import Shell, need
from tests.support.trees import MIB, noise, read_tree


@pytest.fixture(scope="module")
def library(stack, minio):
    """Part of Python's standard library, cached on `local`."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    files = [
        p for d in ("asyncio", "email", "encodings", "xml") for p in (stdlib / d).rglob("*.py")
    ]
    objects = {str(p.relative_to(stdlib)): p.read_bytes() for p in files}
    objects |= {"empty": b"", "several packs.bin": noise(40 * MIB + 7)}
    minio.fill("journey", {f"python library/{path}": data for path, data in objects.items()})
    dataset = minio.import_with(stack.shell, "s3://journey/python library", "--wait")
    assert (dataset["name"], dataset["state"], dataset["files"]) == (
        "python library",
        "stored",
        len(objects),
    )
    added = stack.shell.run(
        "cache", "add", "python library", "--cluster", "local", "--wait", "--json"
    )
    [cache] = json.loads(added.stdout)
    assert "local will fetch" in added.stderr
    assert cache["state"] == "available"
    return objects


def test_a_real_tree_reaches_data_byte_for_byte(stack, library, tmp_path):
    need("bwrap")
    stack.shell.run(
        "exec", "python library", "--", "cp", "-r", "--no-preserve=mode", "/data", tmp_path
    )
    assert read_tree(tmp_path / "data") == library


def test_the_mount_is_read_only_and_the_job_gets_no_token(stack, library):
    need("bwrap")
    job = "env; touch /data/new || exit 7"
    done = stack.shell.run("exec", "python library", "--", "sh", "-c", job, code=7)
    assert "Read-only" in done.stderr
    assert stack.silo.api.token not in done.stdout


def test_a_signal_reaches_the_job(stack, library):
    need("bwrap")
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    with stack.shell.start(
        "exec", "python library", "--", "sh", "-c", script, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGTERM)
    assert job.returncode == 9


def test_without_bubblewrap_exec_names_the_way_out(stack, library):
    job = ("--", sys.executable, "-c", "import os; print(os.environ['DATA_DIR'])")
    refused = stack.shell.run("exec", "python library", *job, env={"PATH": ""}, code=1)
    assert "--no-mount" in refused.stderr
    unmounted = stack.shell.run("exec", "python library", "--no-mount", *job, env={"PATH": ""})
    offline = Shell({"SILO_ROOT": stack.shell.env["SILO_ROOT"]})
    assert unmounted.stdout == offline.run("path", "python library").stdout


def test_pull_needs_no_agent(stack, library, tmp_path):
    token = stack.shell.json("cluster", "register", "rented")["token"]
    here = {"SILO_ROOT": tmp_path, "SILO_CLUSTER_TOKEN": token}
    stack.shell.run("path", "python library", env=here, code=1)
    pulled = stack.shell.json("pull", "python library", env=here, umask=0o77)
    assert read_tree(pulled["path"]) == library
    assert {p.stat().st_mode & 0o777 for p in Path(pulled["path"]).rglob("*")} == {0o444, 0o555}
    assert stack.shell.json("pull", "python library", env=here)["bytes_fetched"] == 0
    assert [cache.state for cache in stack.silo.caches.list("rented")] == ["available"]


@pytest.mark.parametrize(
    ("url", "key_id", "secret", "complaint"),
    [
        ("s3://journey", "nobody", "minio-secret", "access key id"),
        ("s3://journey", "minio-key", "wrong", "does not match"),
        ("s3://nowhere", "minio-key", "minio-secret", "no bucket 'nowhere'"),
        ("s3://journey/nothing", "minio-key", "minio-secret", "no files in s3://journey/nothing/"),
    ],
)
def test_common_mistakes_come_back_at_once(stack, minio, library, url, key_id, secret, complaint):
    options = ("--name", "mistake", "--endpoint", minio.url, "--access-key-id", key_id)
    given = {"SILO_SOURCE_SECRET_ACCESS_KEY": secret}
    assert (
        complaint in stack.shell.run("dataset", "import", url, *options, env=given, code=1).stderr
    )
    stack.shell.run("dataset", "show", "mistake", code=1)


def test_a_failed_import_exits_1_and_still_prints_its_record(stack, minio, library):
    options = ("--name", "filtered", "--include", "*.none", "--wait")
    failed = minio.import_with(stack.shell, "s3://journey", *options, code=1)
    assert failed["state"] == "failed"
    assert "--include" in failed["error"]
