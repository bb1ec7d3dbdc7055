"""How each container runtime is told to put a cache at /data."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import PurePath

from silo.cluster.job.mount import DATA
from silo.model.errors import Invalid, SiloError

ENGINES = ("docker", "podman")
IMAGE_RUNTIMES = (*ENGINES, "apptainer")
_GPUS = {
    "docker": ["--gpus", "all"],
    "podman": ["--device", "nvidia.com/gpu=all"],
    "apptainer": ["--nv"],
}


def flags(runtime: str, tree: PurePath) -> list[str]:
    if any(mark in str(tree) for mark in ',:"'):
        raise Invalid(f"{runtime} cannot take the path {tree}. Use a root without , : or quotes.")
    if runtime in ENGINES:
        # Unlike --volume, this fails on a missing folder instead of mounting an empty one.
        return ["--mount", f"type=bind,source={tree},target={DATA},readonly"]
    if runtime == "apptainer":
        return ["--bind", f"{tree}:{DATA}:ro"]
    return [f"--container-mounts={tree}:{DATA}:ro"]


def pod(tree: PurePath, image: str, claim: str | None) -> str:
    """With `claim`, the root is the top of that volume. Without, it is a folder on the node."""
    mount = {"name": "dataset", "mountPath": DATA, "readOnly": True}
    volume: dict[str, object] = {"hostPath": {"path": str(tree), "type": "Directory"}}
    if claim:
        volume = {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
        mount["subPath"] = "/".join(tree.parts[-4:])
    return f"""\
apiVersion: v1
kind: Pod
metadata:
  generateName: train-
spec:
  restartPolicy: Never
  containers:
    - name: train
      image: {json.dumps(image)}
      command: ["ls", "{DATA}"]
      volumeMounts:
        - {json.dumps(mount)}
  volumes:
    - {json.dumps({"name": "dataset", **volume})}"""


def installed(asked: str | None, image: str) -> str:
    choices = [asked] if asked else ["apptainer"] if image.endswith(".sif") else IMAGE_RUNTIMES
    if found := next(filter(shutil.which, choices), None):
        return found
    raise SiloError(f"An image needs {' or '.join(choices)}, which is not installed here.")


def command(runtime: str, image: str, name: str, tree: PurePath, job: Sequence[str]) -> list[str]:
    options = flags(runtime, tree) + (_GPUS[runtime] if os.path.exists("/dev/nvidiactl") else [])
    if runtime == "apptainer":
        source = image if "://" in image or os.path.exists(image) else f"docker://{image}"
        return [runtime, "exec" if job else "shell", *options, source, *job]
    options += ["--rm", "--init", "--interactive", "--name", name, "--env", f"DATA_DIR={DATA}"]
    options += ["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else []
    shell = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]
    return [runtime, "run", *options, image, *(job or shell)]
