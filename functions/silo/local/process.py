"""Starts the emulator, cut off from the user's own AWS settings."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import boto3
import botocore.session

REGION = "us-east-1"


@contextmanager
def emulator(
    folder: Path, listener: socket.socket, settings: Mapping[str, str]
) -> Iterator[subprocess.Popen[str]]:
    (folder / "tmp").mkdir(exist_ok=True)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "SILO_"))}
    environment = inherited | emulator_settings(folder, listener.getsockname()[1]) | dict(settings)
    with (folder / "service.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "silo.local.emulator", str(listener.fileno())],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            text=True,
            bufsize=1,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    listener.close()
    with process:  # Leaving closes its standard input, which ends it, and waits.
        yield process


@cache
def aws_session() -> boto3.Session:
    blank = {"config_file": os.devnull, "credentials_file": os.devnull, "profile": None}
    core = botocore.session.Session({name: (None, None, v, None) for name, v in blank.items()})
    return boto3.Session("local", "local", region_name=REGION, botocore_session=core)


def emulator_settings(folder: Path, port: int) -> dict[str, str]:
    bypass = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1,localhost"]))
    return {
        "GATEWAY_PORT": "0",  # Only a part of queues' names, which must outlast a change of port.
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MINISTACK_HOST": "127.0.0.1",
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "PERSIST_STATE": "1",
        "STATE_DIR": str(folder / "state"),
        "S3_PERSIST": "1",
        "S3_DATA_DIR": str(folder / "buckets"),
        "TMPDIR": str(folder / "tmp"),
        "DOCKER_HOST": f"unix://{folder}/no-docker",
        "no_proxy": bypass,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SILO_LOCAL": "true",
        "SILO_HEARTBEAT_SECONDS": "1",
    }
