"""Real programs: the `silo` command, the local stack and MinIO."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest
import urllib3

from silo.client import Silo

SILO = (sys.executable, "-m", "silo")


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def until(condition, seconds=90):
    """Waits for `condition` to return something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Shell:
    """Runs `silo` with some environment."""

    env: dict
    command: tuple = SILO

    def run(self, *args, code=0, env=None, **options):
        options = {"input": "", "text": True, "capture_output": True} | options
        done = subprocess.run([*self.command, *map(str, args)], env=self._env(env), **options)
        assert code in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
        assert "Traceback" not in str(done.stderr)
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def start(self, *args, env=None, **options):
        return subprocess.Popen([*self.command, *map(str, args)], env=self._env(env), **options)

    def _env(self, extra):
        return os.environ | self.env | {k: str(v) for k, v in (extra or {}).items()}


def shell_for(silo, **env):
    return Shell({"SILO_URL": silo.api.url, "SILO_TOKEN": silo.api.token, **env})


@dataclass
class Stack:
    folder: Path
    process: subprocess.Popen
    shell: Shell
    silo: Silo


@contextmanager
def local_up(folder, *args, command=SILO, env=None):
    (folder / "env").unlink(missing_ok=True)
    process = Shell({}, command).start("local", "up", "--dir", folder, *args, env=env)
    try:
        until(lambda: (folder / "env").exists() or process.poll() is not None)
        lines = (folder / "env").read_text().splitlines()
        exported = dict(shlex.split(line)[1].split("=", 1) for line in lines)
        silo = Silo(exported["SILO_URL"], exported["SILO_TOKEN"])
        yield Stack(folder, process, Shell(exported, command), silo)
    finally:
        process.terminate()
        process.wait()


def processes_of(folder):
    """The environment of the emulator and each of its Lambdas, by process id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            environment = (process / "environ").read_bytes()
            if f"STATE_DIR={folder}/".encode() in environment:
                found[int(process.name)] = environment
    return found


def copy_workers(folder):
    return [pid for pid, env in processes_of(folder).items() if b"FUNCTION_NAME=Silo-Copy" in env]


@dataclass
class Minio:
    url: str
    key_id = "minio-key"
    secret = "minio-secret"

    @property
    def s3(self):
        keys = boto3.Session(self.key_id, self.secret, region_name="us-east-1")
        return keys.client("s3", endpoint_url=self.url)

    def fill(self, bucket, objects):
        s3 = self.s3
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=bucket)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda k: s3.put_object(Bucket=bucket, Key=k, Body=objects[k]), objects))

    def import_with(self, shell, url, *args, code=0):
        place = ("--endpoint", self.url, "--access-key-id", self.key_id)
        secret = {"SILO_SOURCE_SECRET_ACCESS_KEY": self.secret}
        return shell.json("dataset", "import", url, *place, *args, env=secret, code=code)


@contextmanager
def minio(folder, host="127.0.0.1", launcher=()):
    address = f"{host}:{free_port()}"
    settings = {
        "UPDATE": "off",
        "BROWSER": "off",
        "ROOT_USER": Minio.key_id,
        "ROOT_PASSWORD": Minio.secret,
    }
    process = subprocess.Popen(
        [*launcher, need("minio"), "server", "--quiet", "--address", address, folder],
        env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
        stdout=subprocess.DEVNULL,
    )

    def ready():
        with suppress(urllib3.exceptions.HTTPError):
            url = f"http://{address}/minio/health/cluster"
            return urllib3.request("GET", url, retries=False).status == 200

    try:
        until(ready)
        yield Minio(f"http://{address}")
    finally:
        process.terminate()
        process.wait()
