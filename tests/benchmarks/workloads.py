"""The trees that are moved. Each is the same on every run."""

import json
import os
import random
import shutil
import sysconfig
from pathlib import Path

from blake3 import blake3

MIB = 1 << 20


def small(folder, count):
    """Incompressible files of 2 to 20 kB, a thousand to a folder."""
    chance = random.Random(1)
    for number in range(count):
        path = folder / f"{number // 1000:03}" / f"{number:07}.bin"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        path.write_bytes(chance.randbytes(chance.randint(2000, 20_000)))


def text(folder, count):
    """600 MB of JSON Lines in 20 files, made of the standard library's source."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    sources = sorted(p for p in stdlib.rglob("*.py") if "site-packages" not in p.parts)
    lines = [json.dumps({"text": p.read_text(errors="replace")}).encode() + b"\n" for p in sources]
    chance = random.Random(2)
    folder.mkdir(parents=True)
    for number in range(20):
        with open(folder / f"{number:02}.jsonl", "wb") as file:
            while file.tell() < 30_000_000:
                file.writelines(chance.sample(lines, 50))


def large(folder, count):
    """Two incompressible files of 512 MiB."""
    chance = random.Random(3)
    folder.mkdir(parents=True)
    for number in range(2):
        with open(folder / f"{number}.bin", "wb") as file:
            file.writelines(chance.randbytes(MIB) for _ in range(512))


def mixed(folder, count):
    """Real files: the packages installed beside this one, without their bytecode."""
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(sysconfig.get_path("purelib"), folder, ignore=skipped)


WORKLOADS = {"LARGE": large, "TEXT": text, "MIXED": mixed, "SMALL": small}


def change_one_percent(folder, copies, seed):
    """Rewrites a scattered hundredth of the files, and puts those in `copies` too."""
    chance = random.Random(seed)
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    for path in chance.sample(paths, len(paths) // 100):
        path.write_bytes(chance.randbytes(path.stat().st_size + 1))
        copy = copies / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def fingerprint(folder):
    """One hash of every file's name and bytes."""
    root, summary = f"{folder}/", blake3()
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(root) for name in names)
    for path in sorted(paths):
        with open(path, "rb", buffering=0) as file:
            summary.update(path.removeprefix(root).encode() + blake3(file.read()).digest())
    return summary.hexdigest()
