"""This machine's processes: whose they are, and what has become of them."""

import os
import pwd
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # Pods often run under an id that has no name.
        return str(os.geteuid())


def this_process() -> str:
    """A name to put in a file, by which others can ask `is_dead` and `is_suspended`."""
    return f"process {os.getpid()} on {os.uname().nodename} {_process_table()}"


def is_dead(process: str) -> bool:
    """False where we cannot know."""
    if pid := _local_pid(process):
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def is_suspended(process: str) -> bool:
    return (pid := _local_pid(process)) is not None and _status(pid)[0] == "T"


def is_running(pid: int) -> bool:
    return _status(pid)[0] not in ("", "Z")


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def await_all(pids: Collection[int], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)


def children_of(parent: int) -> list[int]:
    pids = (int(entry.name) for entry in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if _status(pid)[1] == str(parent)]


def is_shell(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink().name in ("bash", "dash", "sh", "zsh")
    return False


def _status(pid: int) -> list[str]:
    """Its state and its parent."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()[:2]
    return ["", ""]


def _local_pid(process: str) -> int | None:
    words = process.split()
    local = words[3:] == [os.uname().nodename, _process_table()]
    return int(words[1]) if local and words[1].isdecimal() and len(words[1]) < 10 else None


def _process_table() -> str:
    """Containers on one host can share its name but not its process ids."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return "host"
