"""Folders as dictionaries of path to bytes."""

import random
from pathlib import Path

MIB = 1 << 20


def noise(count, seed=0):
    return random.Random(seed).randbytes(count)


def read_tree(folder):
    folder = Path(folder)
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def write_tree(folder, objects):
    for name, data in objects.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
