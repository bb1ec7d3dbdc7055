"""Runs a command with a cache at /data: a read-only bind, made by bubblewrap without root."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from silo.model.errors import Invalid, SiloError

DATA = "/data"
_SECRETS = ("SILO_TOKEN", "SILO_CLUSTER_TOKEN", "SILO_SOURCE_", "SILO_STORE_")
_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class CannotMount(SiloError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This machine cannot mount at {DATA}: {reason}. Pass --no-mount to give the job the "
            "dataset's folder in DATA_DIR instead."
        )


def run(tree: Path, command: Sequence[str], mount: bool = True) -> int:
    """Returns the command's exit code, as a shell would."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_SECRETS)}
    environment["DATA_DIR"] = DATA if mount else str(tree)
    if not command[0].startswith(f"{DATA}/") and not shutil.which(command[0]):
        raise Invalid(f"There is no command {command[0]!r}. Check its name and your PATH.")
    if not mount:
        job = subprocess.Popen(command, env=environment)
        return _wait(job, job.pid)
    if not (bwrap := shutil.which("bwrap")):
        raise CannotMount("bubblewrap is not installed")
    if Path.cwd().is_relative_to(DATA):
        raise Invalid(f"The mount would hide the present folder. Leave {DATA}, or pass --no-mount.")
    reading, writing = os.pipe()
    job = subprocess.Popen(
        [bwrap, "--json-status-fd", str(writing), *_binds(tree), "--", *command],
        env=environment,
        pass_fds=[writing],
    )
    os.close(writing)
    with open(reading) as status:
        code = _wait(job, _child_of(status) or job.pid)
        if code == 1 and "exit-code" not in status.read():
            raise CannotMount("bubblewrap could not start the command, as it says above")
    return code


def _binds(tree: Path) -> list[str]:
    # bubblewrap cannot create /data under a bound /, so the top-level entries go one by one.
    arguments = ["--die-with-parent"]
    for entry in os.scandir("/"):
        if entry.path == DATA:
            continue
        if entry.is_symlink():
            arguments += ["--symlink", os.readlink(entry.path), entry.path]
        else:
            arguments += ["--dev-bind-try", entry.path, entry.path]
    # Without the last, a write to a new top-level folder would go to memory and be lost.
    return [*arguments, "--ro-bind", str(tree), DATA, "--remount-ro", "/"]


def _child_of(status: IO[str]) -> int | None:
    pid: int | None = json.loads(status.readline() or "{}").get("child-pid")
    return pid


def _wait(job: subprocess.Popen[bytes], pid: int) -> int:
    def forward(number: int, frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    previous = {number: signal.signal(number, forward) for number in _FORWARDED}
    try:
        code = job.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return code if code >= 0 else 128 - code
