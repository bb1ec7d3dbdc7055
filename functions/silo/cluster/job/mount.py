"""Runs a command with caches at /data: read-only binds, made by bubblewrap without root."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from silo.cluster.cache.holds import holding
from silo.cluster.cache.root import Cached, Root
from silo.cluster.job.signals import UNBLOCK, Forwarder, blocked
from silo.model.errors import Invalid, SiloError

DATA = "/data"
_SECRETS = ("SILO_TOKEN", "SILO_CLUSTER_TOKEN", "SILO_SOURCE_", "SILO_STORE_")


class CannotMount(SiloError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This machine cannot mount at {DATA}: {reason}. Pass --no-mount to give the job the "
            "dataset's folder in DATA_DIR instead."
        )


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    trees: Mapping[str, Path] = field(default_factory=dict)
    """What to mount read-only, by where it goes. Without any, the file system stays as it is."""
    writable: Mapping[str, Path] = field(default_factory=dict)
    hidden: Sequence[Path] = ()
    stdout: IO[str] | None = None


def run(tree: Path, command: Sequence[str], hidden: Sequence[Path] = ()) -> int:
    return execute(Job(command, {"DATA_DIR": DATA}, {DATA: tree}, hidden=hidden), Forwarder())


def run_held(root: Root, cached: Cached, command: Sequence[str], mount: bool) -> int:
    with holding(cached, "a job"):
        if mount:
            return run(cached.data, command, hidden_in(root))
        return execute(Job(command, {"DATA_DIR": str(cached.data)}), Forwarder())


def hidden_in(root: Root) -> list[Path]:
    """On a shared cluster a job sees the caches that it mounts, and no others."""
    binding = root.binding()
    return [root.datasets.resolve()] if binding and binding.shared else []


def is_covered(path: Path, trees: Mapping[str, Path]) -> bool:
    return any(path.resolve().is_relative_to(top) for top in _tops(trees))


def execute(job: Job, signals: Forwarder) -> int:
    """Returns the command's exit code, as a shell would."""
    name = job.command[0]
    if not (program := name if name.startswith(f"{DATA}/") else shutil.which(name)):
        raise Invalid(f"There is no command {name!r}. Check its name and your PATH.")
    with signals:
        if job.trees:
            return _execute_mounted(job, program, signals)
        process = subprocess.Popen(job.command, env=_environment(job), stdout=job.stdout)
        signals.attach(process.pid)
        return _exit_code(process)


def _execute_mounted(job: Job, program: str, signals: Forwarder) -> int:
    bwrap, *arguments = _sandbox(job)
    reading, writing = os.pipe()
    # Ctrl-C and Slurm signal every process. bubblewrap would die of that and kill the job
    # before it could save its work, so it gets them blocked, and the job unblocks them.
    with blocked():
        process = subprocess.Popen(
            [bwrap, "--json-status-fd", str(writing), *arguments, *UNBLOCK, program, *job.command],
            env=_environment(job),
            stdout=job.stdout,
            pass_fds=[writing],
        )
    os.close(writing)
    with open(reading) as status:
        signals.attach(json.loads(status.readline() or "{}").get("child-pid") or process.pid)
        code = _exit_code(process)
        if code == 1 and "exit-code" not in status.read():
            raise CannotMount("bubblewrap could not start the command, as it says above")
    return code


def _environment(job: Job) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_SECRETS)}
    return inherited | dict(job.variables)


def _sandbox(job: Job) -> list[str]:
    """The command that starts Python with the job's mounts."""
    if not (bwrap := shutil.which("bwrap")):
        raise CannotMount("bubblewrap is not installed")
    python = Path(sys.executable).resolve()
    for what, path in (("the present folder", Path.cwd()), ("Python", python)):
        if is_covered(path, job.trees) or any(map(path.is_relative_to, job.hidden)):
            raise Invalid(f"The mount would hide {what}, {path}. Move away, or pass --no-mount.")
    # bubblewrap cannot create /data under a bound /, so the top-level entries go one by one.
    arguments, tops = [bwrap, "--die-with-parent"], _tops(job.trees)
    for entry in os.scandir("/"):
        if entry.path in tops:
            continue
        if entry.is_symlink():
            arguments += ["--symlink", os.readlink(entry.path), entry.path]
        else:
            arguments += ["--dev-bind-try", entry.path, entry.path]
    for path in job.hidden:
        if not is_covered(path, job.trees):
            arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
    for option, binds in (("--ro-bind", job.trees), ("--bind", job.writable)):
        for place, source in binds.items():
            arguments += [option, str(source), place]
    # Without the remount, a write to a new top-level folder would go to memory and be lost.
    return [*arguments, "--remount-ro", "/", "--", str(python)]


def _tops(trees: Mapping[str, Path]) -> set[str]:
    return {"/" + place.split("/")[1] for place in trees}


def _exit_code(process: subprocess.Popen[bytes]) -> int:
    status = process.wait()
    return status if status >= 0 else 128 - status
