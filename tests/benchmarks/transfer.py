"""Silo beside tuned rclone and s5cmd, on MinIO.

    python -m tests.benchmarks.transfer                        over loopback
    tests/benchmarks/wan python -m tests.benchmarks.transfer   over 1 Gbit/s and 25 ms

Whole processes are timed, in turns, and every output is checked. A peer that loses its first
turn by a quarter and by three seconds is not run again.
"""

import argparse
import itertools
import json
import mmap
import os
import shlex
import statistics
import subprocess
import time

from tests.benchmarks.rig import FAR, peak_megabytes, rig
from tests.benchmarks.workloads import WORKLOADS, change_one_percent, fingerprint
from tests.support.programs import copy_workers

CASES = ["import", "pull", "download", "upload", "changed", "memory"]
RCLONE = (
    "rclone --checkers 32 --fast-list --use-server-modtime --inplace --ignore-checksum "
    "--s3-use-accept-encoding-gzip=false --no-gzip-encoding --s3-no-check-bucket --s3-no-head "
    "--s3-disable-checksum"
)
S5CMD = "s5cmd --log error --numworkers 256"


def is_peer(name):
    return not name.startswith("silo")


class Bench:
    """One workload."""

    def __init__(self, scratch, minio, stack, runs):
        self.scratch, self.minio, self.shell, self.runs = scratch, minio, stack.shell, runs
        self.stack = stack
        self.numbers = itertools.count()
        self.env = os.environ | {
            "AWS_ACCESS_KEY_ID": minio.key_id,
            "AWS_SECRET_ACCESS_KEY": minio.secret,
            "AWS_REGION": "us-east-1",
            "S3_ENDPOINT_URL": minio.url,
            "RCLONE_CONFIG": os.devnull,
        }
        self.env.pop("AWS_CA_BUNDLE", None)
        # With two remotes rclone moves the bytes itself, as it must between two stores.
        remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENV_AUTH": "true", "ENDPOINT": minio.url}
        self.env |= {f"RCLONE_CONFIG_{r}_{k}": v for r in "AB" for k, v in remote.items()}

    def load(self, name, count):
        self.name, self.tree = name, self.scratch / name
        self.source = f"source/{name}"
        WORKLOADS[name](self.tree, count)
        self.publish(self.tree)
        many = len(self.sizes) > 100
        self.rclone = RCLONE + (
            " --transfers 256 --s3-no-head-object" if many else " --transfers 8"
        )
        dataset = self.stored(self.minio.import_with(self.shell, *self.importing(name)))
        on_minio = self.scratch / "minio"
        stored = on_minio / "silo" / "datasets" / dataset["id"]
        self.inputs = [self.tree, on_minio / self.source, stored]
        print(
            f"{name}: {len(self.sizes):,} files, {sum(self.sizes) / 1e6:,.0f} MB, "
            f"{dataset['bytes_stored'] / 1e6:,.0f} MB in packs",
            flush=True,
        )

    def publish(self, folder):
        self.sh(f"{' '.join(FAR)} {S5CMD} cp '{folder}/' s3://{self.source}/")
        self.expected = fingerprint(self.tree)
        self.sizes = [path.stat().st_size for path in self.tree.rglob("*") if path.is_file()]

    def importing(self, name):
        return f"s3://{self.source}", "--name", name, "--wait"

    def sh(self, command):
        return subprocess.run(
            command, shell=True, env=self.env, check=True, stdout=subprocess.PIPE
        ).stdout

    def fresh(self):
        """Nothing is deleted until the workload ends: a mass delete slows whoever writes next."""
        return f"run-{next(self.numbers)}"

    def race(self, case, contenders):
        times = {name: [] for name in contenders}
        for _ in range(self.runs):
            self.turn(contenders, times)
        self.report(case, times)

    def turn(self, contenders, times):
        """A contender readies itself and returns what to time, and how to check its result."""
        best = min((t[0] for name, t in times.items() if t and is_peer(name)), default=0)
        for name, ready in contenders.items():
            if is_peer(name) and times[name] and times[name][0] >= max(1.25 * best, best + 3):
                continue
            work, check = ready()
            self.settle()
            started = time.perf_counter()
            result = work()
            times[name].append(time.perf_counter() - started)
            check(result)

    def settle(self):
        """A virtual machine may hand idle memory back to its host, cached files and all. Getting it
        back takes seconds, so that is done here, before each contender."""
        self.sh(f"find {shlex.join(map(str, self.inputs))} -type f -exec cat {{}} + >/dev/null")
        os.sync()
        mmap.mmap(-1, 2 * sum(self.sizes), mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()

    def report(self, case, times):
        medians = {name: statistics.median(runs) for name, runs in times.items()}
        peers = [seconds for name, seconds in medians.items() if is_peer(name)]
        for name, runs in times.items():
            ratio = (
                f"{min(peers) / medians[name]:5.2f}x" if peers and not is_peer(name) else " " * 6
            )
            each = " ".join(f"{seconds:.2f}" for seconds in runs)
            print(f"  {case:<9} {name:<14} {medians[name]:6.2f} s {ratio}  ({each})", flush=True)

    def same_tree(self, folder):
        assert fingerprint(folder) == self.expected, f"{folder} differs from the source"

    def stored(self, dataset):
        assert (dataset["state"], dataset["files"]) == ("stored", len(self.sizes)), dataset
        return dataset

    def same_version(self, dataset):
        self.shell.run("dataset", "verify", self.stored(dataset)["id"])
        assert dataset["bytes"] == sum(self.sizes)

    def same_objects(self, prefix):
        listed = json.loads(self.sh(f"{' '.join(FAR)} s5cmd --json du 's3://{prefix}/*'"))
        assert (listed["count"], listed["size"]) == (len(self.sizes), sum(self.sizes))

    def cluster(self):
        name = self.fresh()
        token = self.shell.json("cluster", "register", name)["token"]
        return {"SILO_ROOT": self.scratch / name, "SILO_CLUSTER_TOKEN": token}

    def silo_pull(self, cluster=None):
        here = cluster or self.cluster()
        return lambda: self.shell.json("pull", self.name, env=here), lambda r: self.same_tree(
            r["path"]
        )

    def silo_download(self):
        to = self.scratch / self.fresh()
        return lambda: self.shell.run(
            "dataset", "download", self.name, to
        ), lambda _: self.same_tree(to)

    def fetch(self, command, to=None):
        to = to or self.scratch / self.fresh()
        return lambda: self.sh(f"{command} {to}/ && sync"), lambda _: self.same_tree(to)

    def send(self, command, to=None):
        to = to or f"copies/{self.fresh()}"
        return lambda: self.sh(f"{command}{to}/"), lambda _: self.same_objects(to)

    def silo_import(self, name=None):
        options = self.importing(name or self.fresh())
        return lambda: self.minio.import_with(self.shell, *options), self.same_version

    def silo_upload(self):
        options = (self.tree, "--name", self.fresh(), "--wait")
        return lambda: self.shell.json("dataset", "upload", *options), self.same_version

    def run(self, cases):
        rclone_copy = f"{self.rclone} copy --no-check-dest"
        ours = {"silo pull": self.silo_pull} if "pull" in cases else {}
        if "download" in cases and self.name == "SMALL":
            ours["silo download"] = self.silo_download
        fetchers = {
            "rclone": lambda: self.fetch(f"{rclone_copy} A:{self.source}"),
            "s5cmd": lambda: self.fetch(f"{S5CMD} cp -c 4 -p 32 's3://{self.source}/*'"),
        }
        if ours:
            self.race("fetch", ours | fetchers)
        if "import" in cases:
            copiers = {
                "silo import": self.silo_import,
                "rclone": lambda: self.send(f"{rclone_copy} A:{self.source} B:"),
            }
            self.race("import", copiers)
        if "upload" in cases and self.name == "SMALL":
            senders = {
                "silo upload": self.silo_upload,
                "rclone": lambda: self.send(f"{rclone_copy} {self.tree} B:"),
                "s5cmd": lambda: self.send(f"{S5CMD} cp {self.tree}/ s3://"),
            }
            self.race("upload", senders)
        if "memory" in cases:
            self.memory()
        if "changed" in cases and self.name == "SMALL":
            self.changed()

    def memory(self):
        cluster = self.cluster()
        with self.shell.start("agent", env=cluster, stderr=subprocess.DEVNULL) as agent:
            self.shell.run(
                "cache", "add", self.name, "--cluster", cluster["SILO_ROOT"].name, "--wait"
            )
            peak = peak_megabytes(agent.pid)
            agent.terminate()
        worker = max(map(peak_megabytes, copy_workers(self.stack.folder)))
        print(f"  peak memory: the agent {peak:.0f} MB, a copy worker so far {worker:.0f} MB")

    def changed(self):
        """Each contender holds the last state, and catches up after 1% of the files change."""
        cluster, mirror = self.cluster(), f"copies/{self.fresh()}"
        self.shell.run("pull", self.name, env=cluster)
        self.sh(f"{' '.join(FAR)} {S5CMD} cp 's3://{self.source}/*' s3://{mirror}/")
        self.inputs.append(self.scratch / "minio" / mirror)
        folders = {peer: self.scratch / self.fresh() for peer in ("rclone", "s5cmd")}
        for folder in folders.values():
            self.sh(f"cp -r {self.tree} {folder}")
        sync = f"{self.rclone} sync --update A:{self.source}"
        importers = {
            "silo import": lambda: self.silo_import(self.name),
            "rclone": lambda: self.send(f"{sync} B:", mirror),
        }
        fetchers = {
            "silo pull": lambda: self.silo_pull(cluster),
            "rclone": lambda: self.fetch(sync, folders["rclone"]),
            "s5cmd": lambda: self.fetch(f"{S5CMD} sync 's3://{self.source}/*'", folders["s5cmd"]),
        }
        imports, fetches = {name: [] for name in importers}, {name: [] for name in fetchers}
        for run in range(self.runs):
            copies = self.scratch / self.fresh()
            change_one_percent(self.tree, copies, run)
            self.publish(copies)
            self.turn(importers, imports)
            self.turn(fetchers, fetches)
        self.report("1% import", imports)
        self.report("1% fetch", fetches)
        fetched = list(self.shell.json("cache", "list", "--cluster", cluster["SILO_ROOT"].name))
        version = self.shell.json("dataset", "show", self.name)
        share = min(cache["bytes_fetched"] for cache in fetched) / version["bytes"]
        read = version["bytes_copied"] / version["bytes"]
        print(f"  1% changed: the import read {read:.1%} of the bytes, the cluster {share:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--files", type=int, default=100_000, help="in SMALL")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for name in options.workloads:
        with rig() as (scratch, minio, stack):
            bench = Bench(scratch, minio, stack, options.runs)
            bench.load(name, options.files)
            bench.run(options.cases)


if __name__ == "__main__":
    main()
