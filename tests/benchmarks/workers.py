"""Import throughput by number of copy workers, from a source that caps each connection.

    python -m tests.benchmarks.workers

Each worker gets two parts of 128 MiB, so perfect scaling keeps the time the same.
"""

import time

from silo.local.process import aws_session
from silo.store.parts import PART_BYTES
from tests.benchmarks.rig import cpu_seconds, peak_megabytes, rig
from tests.support.fake_store import FakeStore
from tests.support.programs import copy_workers
from tests.support.trees import noise

BYTES_PER_SECOND = 2_000_000


class CappedStore(FakeStore):
    def _etag(self, key):
        return '"multipart-2"'

    def _get(self, key, headers):
        status, headers, body = super()._get(key, headers)
        time.sleep(len(body) / BYTES_PER_SECOND)
        return status, headers, body


def allow_workers(stack, count):
    functions = aws_session().client("lambda", endpoint_url=stack.silo.api.url)
    mappings = functions.list_event_source_mappings()["EventSourceMappings"]
    [copy] = [mapping for mapping in mappings if "Silo-Copy" in mapping["FunctionArn"]]
    functions.update_event_source_mapping(
        UUID=copy["UUID"], ScalingConfig={"MaximumConcurrency": 8}
    )
    functions.put_function_concurrency(
        FunctionName=copy["FunctionArn"], ReservedConcurrentExecutions=count
    )


def measure(stack, store, name):
    """Seconds until the plan is under way, the last part is copied, and the version is stored."""
    started, marks = time.perf_counter(), {}
    dataset = stack.silo.imports.from_bucket("data", name=name, endpoint=store.url)
    while dataset.state != "stored":
        time.sleep(0.05)
        dataset = stack.silo.datasets.get(name)
        assert dataset.state != "failed", dataset.error
        if dataset.bytes:
            marks.setdefault("planned", time.perf_counter() - started)
        if dataset.bytes == dataset.bytes_done > 0:
            marks.setdefault("copied", time.perf_counter() - started)
    return dataset, marks["planned"], marks["copied"], time.perf_counter() - started


def main():
    body, alone = noise(PART_BYTES), None
    with rig() as (_, _, stack), CappedStore() as store:
        print("workers  MB/s  speed-up  plan s  copy s  seal s  worker: CPU s/GB  peak MB")
        for count in (1, 2, 4, 8):
            allow_workers(stack, count)
            store.objects = {f"{number}.bin": body for number in range(2 * count)}
            before = sum(map(cpu_seconds, copy_workers(stack.folder)))
            dataset, planned, copied, total = measure(stack, store, f"by {count}")
            workers = copy_workers(stack.folder)
            rate = dataset.bytes / total / 1e6
            alone = alone or rate
            cpu = (sum(map(cpu_seconds, workers)) - before) / dataset.bytes * 1e9
            print(
                f"{count:7} {rate:5.0f} {rate / alone:8.1f}x {planned:7.2f} "
                f"{copied - planned:7.2f} {total - copied:7.2f} {cpu:17.1f} "
                f"{max(map(peak_megabytes, workers)):8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
