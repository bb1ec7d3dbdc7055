"""What the frozen samples hold. A sample is never changed or removed: users have its like."""

import json
import os
from pathlib import Path

from tests.support.trees import MIB, noise, read_tree

SAMPLES = Path(__file__).parent / "samples"
RECORDS = SAMPLES / "records.jsonl"
FILES = {
    "empty": b"",
    "noise.bin": noise(200),
    "run.sh": b"#!/bin/sh\n",
    "text/long.txt": (b"words " * MIB)[: MIB + 1000],
    "text/猫 é.txt": b"meow",
}
LINK, TARGET, FOLDER, EXECUTABLE = "latest", "text/long.txt", "nothing here", "run.sh"


def records():
    return [json.loads(line) for line in RECORDS.read_text().splitlines()]


def check_tree(folder):
    assert read_tree(folder) == FILES | {LINK: FILES[TARGET]}
    assert os.readlink(folder / LINK) == TARGET
    assert (folder / FOLDER).is_dir()
    assert [path for path in FILES if (folder / path).stat().st_mode & 0o100] == [EXECUTABLE]
