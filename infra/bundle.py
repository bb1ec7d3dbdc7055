"""Builds a Lambda bundle from wheels, without Docker."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from aws_cdk.aws_lambda import Code
from uv import find_uv_bin

REPOSITORY = Path(__file__).parent.parent
LAMBDA_PLATFORM = ("--python-platform", "aarch64-manylinux_2_34", "--python-version", "3.13")


@cache
def bundled(*extras: str) -> Code:
    return Code.from_asset(
        str(build(REPOSITORY / "cdk.out" / f"bundle-{'-'.join(extras)}", extras))
    )


def build(
    target: Path, extras: tuple[str, ...], platform: tuple[str, ...] = LAMBDA_PLATFORM
) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(
        [
            *(find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable),
            *(
                "--target",
                str(target),
                "--only-binary",
                ":all:",
                "--no-compile-bytecode",
                *platform,
            ),
            *("--constraints", "infra/pins.txt", "--requirements", "pyproject.toml"),
            *(f"--extra={extra}" for extra in extras),
        ],
        cwd=REPOSITORY,
        check=True,
    )
    shutil.rmtree(target / "bin", ignore_errors=True)
    skipped = shutil.ignore_patterns("__pycache__", "cli", "client", "cluster", "local")
    shutil.copytree(REPOSITORY / "functions" / "silo", target / "silo", ignore=skipped)
    return target
