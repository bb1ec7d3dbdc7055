"""Builds a Lambda bundle from wheels, without Docker."""

import hashlib
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from aws_cdk.aws_lambda import Code
from uv import find_uv_bin

REPOSITORY = Path(__file__).parent.parent
PACKAGE = REPOSITORY / "functions" / "silo"
PYTHON = "3.13"
LAMBDA = ("--python-platform", "aarch64-manylinux_2_34", "--python-version", PYTHON)
MAX_BYTES = 250 << 20

AWS_SERVICES = {"dynamodb", "events", "kms", "s3", "secretsmanager", "sqs", "sts"}
"""The models that botocore keeps, out of its hundreds."""
UNUSED = ("bin", "zstandard/_cffi*", "numpy/**/tests", "numpy/f2py", "h5py/tests", "**/*.pyi")
CLIENT_SIDE = ("cli", "client", "cluster", "local")
_INPUTS = ("pyproject.toml", "infra/pins.txt", "infra/unbundled.txt", "infra/bundle.py")


@cache
def bundled(*extras: str) -> Code:
    folder = REPOSITORY / "cdk.out" / "bundles" / "-".join(extras)
    return Code.from_asset(str(build(folder, extras, LAMBDA, _lambdas_python())))


def build(
    target: Path, extras: tuple[str, ...], platform: tuple[str, ...], python: str | None
) -> Path:
    """`python` compiles the bundle: a Lambda cannot keep bytecode, so each cold start would."""
    inputs = b"".join((REPOSITORY / name).read_bytes() for name in _INPUTS)
    wanted = hashlib.sha256(inputs + repr((extras, platform, bool(python))).encode()).hexdigest()
    installed = target / f".installed-{wanted}"
    if not installed.exists():
        _remove(target)
        _install(target, extras, platform)
        _compile(target, target, python)
        installed.touch()
    ours = target / "silo"
    _remove(ours)
    shutil.copytree(PACKAGE, ours, ignore=shutil.ignore_patterns("__pycache__"))
    for name in CLIENT_SIDE:
        _remove(ours / name)
    _compile(ours, target, python)
    size = sum(file.stat().st_size for file in target.rglob("*") if file.is_file())
    if size > MAX_BYTES:
        sys.exit(f"{target} takes {size:,} bytes, and Lambda allows {MAX_BYTES:,}.")
    return target


def _install(target: Path, extras: tuple[str, ...], platform: tuple[str, ...]) -> None:
    command = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, *platform]
    command += ["--target", str(target), "--only-binary", ":all:", "--no-compile-bytecode"]
    command += ["--requirements", "pyproject.toml", *(f"--extra={extra}" for extra in extras)]
    command += ["--constraints", "infra/pins.txt", "--excludes", "infra/unbundled.txt"]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    models = [m for m in target.glob("botocore/data/*") if m.is_dir()]
    unused = [path for pattern in UNUSED for path in target.glob(pattern)]
    for path in (*unused, *(m for m in models if m.name not in AWS_SERVICES)):
        _remove(path)


def _compile(folder: Path, root: Path, python: str | None) -> None:
    if python:
        # The zip does not keep files' times, by which bytecode is usually trusted.
        options = ["-q", "-j", "0", "--invalidation-mode", "unchecked-hash"]
        options += ["-s", str(root), "-p", "/var/task"]
        subprocess.run([python, "-m", "compileall", *options, str(folder)], check=True)


@cache
def _lambdas_python() -> str | None:
    search = [find_uv_bin(), "python", "find", "--no-project", f"cpython@{PYTHON}"]
    if found := subprocess.run(search, capture_output=True, text=True).stdout.strip():
        return found
    print(f"For quicker cold starts, run `uv python install {PYTHON}` first.", file=sys.stderr)
    return None


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
