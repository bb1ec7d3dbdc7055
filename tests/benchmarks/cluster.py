"""What a cluster's cache survives, and what it costs a job.

python -m tests.benchmarks.cluster kills    fifty kill -9s at seeded moments of one fill
python -m tests.benchmarks.cluster exec     a warm `silo exec`, at a thousand files and a million
"""

import argparse
import logging
import random
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest

from silo.cluster.cache.root import HOLDS, Binding, Label, Root
from silo.cluster.cache.usage import written
from silo.model.text import size
from tests.support.fake_store import FakeStore
from tests.support.programs import Shell, until
from tests.support.service import Service, moto_server
from tests.support.sites import Site
from tests.support.trees import MIB, noise, read_tree

RATE = 20_000_000
COUNTING_SILO = (
    sys.executable,
    "-c",
    """
import os, urllib3
from silo.cli.main import main

log = os.open(os.environ["COUNTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
read = urllib3.HTTPResponse.read

def counted(self, count=None, **options):
    data = read(self, count, **options)
    if self.status == 206:
        os.write(log, b"%d " % len(data))
    return data

urllib3.HTTPResponse.read = counted
main()
""",
)


def kills(folder, count=50):
    """Bytes are counted as they are read. What a kill leaves in socket buffers is not seen."""
    objects = {f"small/{n // 100}/{n}": noise(30_000, n) for n in range(500)}
    objects |= {f"large/{n}": noise(80 * MIB, n) for n in range(3)}
    with (
        pytest.MonkeyPatch.context() as patch,
        moto_server() as url,
        Service(url, patch) as service,
        FakeStore() as store,
    ):
        logging.disable(logging.INFO)
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        site = Site.at(service, store, folder)
        dataset, rng = site.stored("data", objects), random.Random(1)
        service.operator.clusters.configure("gpu", bandwidth=RATE)
        staging, landed = site.root.staging(dataset.id, 1), 0
        shell = Shell(site.owner.env | {"COUNTS": str(folder / "counts")}, COUNTING_SILO)
        for _ in range(count):
            with shell.start("pull", "data", stderr=subprocess.DEVNULL) as pull:
                before = written(staging).bytes
                until(lambda: written(staging).bytes > before or pull.poll() is not None)  # noqa: B023
                time.sleep(rng.uniform(0, 0.6 * dataset.bytes / RATE / count))
                landed += pull.poll() is None
                pull.kill()
            assert all(read_tree(tree.data) == objects for tree in site.root.trees()), "partial"
        assert read_tree(shell.json("pull", "data")["path"]) == objects
    fetched = sum(map(int, (folder / "counts").read_text().split()))
    print(f"{landed} kills landed in the fill, and no partial tree was seen")
    print(
        f"{size(fetched)} fetched for {size(dataset.bytes)}: {fetched / dataset.bytes:.2f} copies"
    )


def warm_exec(folder):
    """The trees are laid out directly, since importing a million files is not what is timed."""
    root = Root(folder)
    root.bind(Binding(url="", cluster="cl-bench", name="bench", org="bench"))
    for number, files in enumerate((1_000, 1_000_000)):
        tree = root.folder(f"ds-{number:016}") / "1"
        for n in range(files):
            if not n % 1000:
                (inner := tree / f"data/{n}").mkdir(parents=True)
            (inner / str(n)).touch()
        (tree / HOLDS).mkdir()
        ids = dict.fromkeys(("org", "org_id", "version_id", "manifest"), "bench")
        counts = {"files": files, "folders": files // 1000, "bytes": 0}
        label = Label(dataset=tree.parent.name, name=str(files), version=1, **ids, **counts)
        (tree / "cache.json").write_bytes(msgspec.json.encode(label))
        shell = Shell({"SILO_ROOT": str(folder)})
        runs = [timed(shell, "exec", files, "--", "true") for _ in range(11)]
        wall, cpu = (statistics.median(column) for column in zip(*runs, strict=True))
        print(f"{files:>9,} files: {wall:.3f} s ({cpu:.3f} s of CPU), the median of {len(runs)}")


def timed(shell, *args):
    def clocks():
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = clocks()
    shell.run(*args)
    return [end - start for start, end in zip(before, clocks(), strict=True)]


if __name__ == "__main__":
    checks = {"kills": kills, "exec": warm_exec}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    with TemporaryDirectory() as scratch:
        checks[parser.parse_args().check](Path(scratch))
