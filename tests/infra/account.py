"""An emulated AWS account that enforces IAM, and remembers what each role asked for."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import boto3

from silo.local.process import REGION, emulator_settings

ROOT_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


@dataclass
class Account:
    url: str
    folder: Path

    @property
    def env(self):
        return ROOT_KEYS | {"AWS_ENDPOINT_URL": self.url, "AWS_REGION": REGION}

    @cached_property
    def session(self):
        return boto3.Session(*ROOT_KEYS.values(), region_name=REGION)

    def client(self, service):
        return self.session.client(service, endpoint_url=self.url)

    def decisions(self):
        lines = (self.folder / "decisions").read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def function(self, name):
        functions = self.client("lambda").list_functions()["Functions"]
        [found] = (f for f in functions if f["Handler"] == f"silo.handlers.{name}.handler")
        return found

    def invoke(self, name, event):
        function = self.function(name)["FunctionName"]
        reply = self.client("lambda").invoke(FunctionName=function, Payload=json.dumps(event))
        assert "FunctionError" not in reply, reply["Payload"].read()
        return json.load(reply["Payload"])


@contextmanager
def emulated_account(folder, **settings):
    (folder / "tmp").mkdir()
    (folder / "decisions").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "log").open("w") as log:
        port, script = listener.getsockname()[1], Path(__file__).with_name("emulator.py")
        ours = {"AUTH": "true", "PERSIST_STATE": "0", "S3_PERSIST": "0", **ROOT_KEYS, **settings}
        with subprocess.Popen(
            [sys.executable, "-P", script, str(listener.fileno()), folder / "decisions"],
            env=os.environ | emulator_settings(folder, port) | ours,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            yield Account(f"http://127.0.0.1:{port}", folder)
