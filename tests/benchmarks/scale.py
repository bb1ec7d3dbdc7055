"""Shows how plan, seal and dispatch grow with the number of keys.

    python -m tests.benchmarks.scale [--keys 100000 1000000]

The real handlers run on moto, each invocation in a process of its own, against a bucket whose
listing is computed. No object is read: parts are recorded as the copy workers would record them.
The figures are for a second version, in which 1% of the files differ, since that is when seal
and dispatch have two manifests to compare.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from bisect import bisect_right
from collections import defaultdict
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import msgspec

from silo.aws.writes import Update
from silo.handlers import runtime
from silo.model.clusters import Cache
from silo.model.messages import Copy
from silo.service.ingest import plan, versions
from silo.store.chunks import Chunk, digest
from silo.store.parts import Piece
from tests.support.web import serving

FILE_BYTES = 1000
TURN_SECONDS = 2
"""Short, so that the planner has to continue itself."""


def key(number):
    return f"train/{number // 1000:05}/{number:09}.jpg"


class SyntheticBucket:
    def __init__(self, count):
        self.count, self.edition = count, 0

    def __call__(self, request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        if not query:
            return 206, {"Content-Range": f"bytes 0-0/{FILE_BYTES}"}, b"x"
        after = bisect_right(range(self.count), query.get("start-after", ""), key=key)
        start = int(query.get("continuation-token", after))
        end = min(self.count, start + int(query["max-keys"]))
        contents = "".join(
            f"<Contents><Key>{key(n)}</Key><Size>{FILE_BYTES}</Size>"
            f"<ETag>{n:030x}-{0 if n % 100 else self.edition}</ETag>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for n in range(start, end)
        )
        more = f"<IsTruncated>{str(end < self.count).lower()}</IsTruncated>"
        token = f"<NextContinuationToken>{end}</NextContinuationToken>"
        return 200, {}, f"<ListBucketResult>{more}{token}{contents}</ListBucketResult>".encode()


def invoke(queue):
    """In the child: handles the record on standard input, and prints what that cost."""
    handler, cloud = import_module(f"silo.handlers.{queue}").handler, runtime.cloud()
    plan.TURN_SECONDS = TURN_SECONDS
    import_module("silo.sources.web")
    _ = cloud.table, cloud.queues, cloud.bus, cloud.silo
    started = time.process_time()
    reply = handler({"Records": [json.load(sys.stdin)]}, SimpleNamespace())
    assert not reply["batchItemFailures"]
    # Not getrusage, whose peak starts at the parent's.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([time.process_time() - started, int(peak) / 1024]))


def run(service, queue, costs):
    while records := service.take(queue):
        for record in records:
            command = [sys.executable, "-m", __spec__.name, "--invoke", queue]
            printed = subprocess.check_output(command, input=json.dumps(record), text=True)
            costs[json.loads(record["body"])["type"]].append(json.loads(printed.splitlines()[-1]))


def record_parts(service, id):
    version, folder = versions.in_progress(service.cloud, id), service.cloud.work(id)
    page = lru_cache(1)(lambda name: msgspec.json.decode(folder.get(name), type=list[msgspec.Raw]))
    messages = [msgspec.json.decode(record["body"], type=Copy) for record in service.take("copy")]
    for message in sorted(messages, key=lambda message: message.part):
        work = page(message.page)[message.index]
        pack, chunks = digest(bytes(work)), []
        for n, piece in enumerate(msgspec.json.decode(work, type=list[Piece])):
            path, size, stamp = msgspec.structs.astuple(piece.entry)
            hash = digest(stamp.encode())
            chunks.append(Chunk(path, "file", size, 0, hash, pack, n * size, size, stamp))
        done = FILE_BYTES * len(chunks)
        versions.finish_part(service.cloud, version, message.part, chunks, done=done, copied=done)


def measure(service, count):
    silo, bucket, name = service.operator, SyntheticBucket(count), f"keys-{count}"
    cluster = silo.clusters.register(name)
    with serving(bucket) as url:
        for edition in (0, 1):
            bucket.edition, costs = edition, defaultdict(list)
            started = silo.imports.from_bucket("data", name=name, endpoint=url)
            run(service, "plan", costs)
            record_parts(service, started.version_id)
            run(service, "plan", costs)
            stored = silo.datasets.get(started.ref)
            assert (stored.state, stored.files) == ("stored", count), stored.error
            service.take("dispatch")
            silo.caches.add(stored.ref, [name])
            run(service, "dispatch", costs)
            place = {"cluster": cluster.id, "dataset": stored.id, "version": stored.version_id}
            cache = service.cloud.table.get(Cache, **place)
            service.cloud.table.write(Update(cache, set={"state": "available"}))
    assert cache.bytes_lacking == len(range(0, count, 100)) * FILE_BYTES
    return costs


def main(counts):
    # Imported here, so that they are no part of the children's memory.
    import pytest

    from tests.support.service import Service, moto_server

    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "POWERTOOLS_LOG_LEVEL": "ERROR"}
    runtime.logger.setLevel("ERROR")
    with (
        moto_server() as url,
        pytest.MonkeyPatch.context() as patch,
        Service(url, patch) as service,
    ):
        print("| Step | Keys | Invocations | CPU seconds | µs per key | Peak MiB |")
        print("|---|--:|--:|--:|--:|--:|")
        for count in counts:
            for step, calls in measure(service, count).items():
                seconds, peak = sum(c[0] for c in calls), max(c[1] for c in calls)
                figures = f"{seconds:.1f} | {seconds / count * 1e6:.1f} | {peak:.0f}"
                print(f"| {step} | {count:,} | {len(calls)} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--invoke", help=argparse.SUPPRESS)
    options = parser.parse_args()
    invoke(options.invoke) if options.invoke else main(options.keys)
