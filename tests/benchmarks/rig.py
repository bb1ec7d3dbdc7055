"""The local stack with its silo on MinIO, which is at the far end of the link under `wan`."""

import os
import re
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import programs

FAR = ("ip", "netns", "exec", os.environ["WAN_FAR_NS"]) if "WAN_FAR_NS" in os.environ else ()


@contextmanager
def rig():
    with ExitStack() as running:
        scratch = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="silo-bench-")))
        running.callback(empty, scratch)
        host = os.environ.get("WAN_FAR_IP", "127.0.0.1")
        minio = running.enter_context(programs.minio(scratch / "minio", host, FAR))
        for bucket in ("source", "copies", "silo"):
            minio.fill(bucket, {})
        keys = {
            "SILO_STORE_ACCESS_KEY_ID": minio.key_id,
            "SILO_STORE_SECRET_ACCESS_KEY": minio.secret,
        }
        place = ("--silo-endpoint", minio.url, "--silo-bucket", "silo")
        yield (
            scratch,
            minio,
            running.enter_context(programs.local_up(scratch / "stack", *place, env=keys)),
        )


def empty(folder):
    """Where freeing a block waits for the disk, one thread takes ten times as long."""
    for kind, remove in (("-type f", "rm -f"), ("-type d -empty", "rmdir")):
        found = f"find {shlex.quote(str(folder))} -mindepth 1 {kind} -print0"
        subprocess.run(f"{found} | xargs -0rP32 -n1000 {remove} 2>&-", shell=True, check=False)


def peak_megabytes(pid):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
