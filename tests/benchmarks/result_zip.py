"""The peak memory of `silo results get` on a 5 GB result with a file above 4 GiB, and on a tenth.

Run it with: python -m tests.benchmarks.result_zip   (it needs unzip, and 11 GB in TMPDIR)
"""

import os
import subprocess
import time
import zipfile
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.programs import local_up
from tests.support.trees import MIB, noise

MOST_MEMORY = 300 * 10**6
# It cannot be compressed, but it makes only eight packs, so the emulator need not hold 5 GB.
BLOCK = noise(16 * MIB)


def measure(shell, scratch, name, blocks):
    folder, archive = scratch / name, scratch / f"{name}.zip"
    turns = cycle(range(8))
    for path, count in blocks.items():
        (folder / path).parent.mkdir(parents=True)
        with (folder / path).open("wb") as file:
            file.writelines(BLOCK[turn:] + BLOCK[:turn] for turn in islice(turns, count))
    [result] = shell.json("results", "push", folder)
    started = time.monotonic()
    _, status, usage = os.wait4(shell.start("results", "get", name, "-o", archive).pid, 0)
    seconds, peak = time.monotonic() - started, usage.ru_maxrss * 1024
    assert status == 0
    subprocess.run(["unzip", "-tq", archive], check=True)
    sizes = {entry.filename: entry.file_size for entry in zipfile.ZipFile(archive).infolist()}
    assert all(sizes[path] == count * len(BLOCK) for path, count in blocks.items())
    print(
        f"{result['bytes'] / 1e9:.2f} GB, largest file {max(sizes.values()) / 2**30:.2f} GiB: "
        f"{peak / 1e6:.0f} MB at most, {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s"
    )
    return peak


def main():
    with TemporaryDirectory() as temporary, local_up(Path(temporary, "stack")) as stack:
        scratch = Path(temporary)
        small = measure(stack.shell, scratch, "small", {"checkpoint/c": 27, "model/w": 3})
        large = measure(stack.shell, scratch, "large", {"checkpoint/c": 270, "model/w": 30})
    print(f"Ten times the bytes take {large / small:.2f} times the memory.")
    assert large < MOST_MEMORY


if __name__ == "__main__":
    main()
