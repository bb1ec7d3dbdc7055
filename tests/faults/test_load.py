"""Many at once, on the local stack: the shipped template, real Lambdas and real agents."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from silo.client import Silo
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.local.stack import agent_thread
from silo.store.parts import PART_BYTES
from tests.support.fake_store import error
from tests.support.programs import local_up, until
from tests.support.service import resources
from tests.support.trees import noise, read_tree

ORGS, CLUSTERS_EACH, IMPORTS_EACH = 5, 2, 10
[COPY_WORKERS] = [
    mapping["ScalingConfig"]["MaximumConcurrency"]
    for id, mapping in resources("Lambda::EventSourceMapping").items()
    if id.startswith("Copy")
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Its own, since these tests take every worker."""
    with local_up(tmp_path_factory.mktemp("load")) as running:
        yield running


def test_fifty_imports_at_once_all_reach_their_clusters(stack, store, tmp_path):
    url, jobs, roots = stack.silo.api.url, [], {}

    def start(job):
        silo, name, cluster, _ = job
        together.wait()
        started = silo.imports.from_bucket(f"s3://data/{name}", endpoint=store.url)
        return silo.caches.add(started.ref, [cluster])

    def finish(job, asked):
        silo, _, cluster, tree = job
        [cache] = silo.caches.wait(asked)
        assert cache.state == "available", cache.error
        assert Path(cache.path).is_relative_to(roots[cluster])
        assert read_tree(cache.path) == tree
        return cache.org, cache.cluster_id

    with ExitStack() as agents:
        for org in (f"load-{n}" for n in range(ORGS)):
            silo = Silo(url, stack.silo.api.token, stack.silo.orgs.create(org).name)
            clusters = [f"{org}-gpu-{n}" for n in range(CLUSTERS_EACH)]
            for cluster in clusters:
                roots[cluster], token = tmp_path / cluster, silo.clusters.register(cluster).token
                agents.enter_context(agent_thread(Keeper(Root(roots[cluster]), url, token)))
            for n in range(IMPORTS_EACH):
                name = f"{org}-data-{n}"
                tree = {f"{m}.bin": noise(5000, f"{name} {m}") for m in range(4)}
                store.objects |= {f"{name}/{path}": data for path, data in tree.items()}
                jobs.append((silo, name, clusters[n % CLUSTERS_EACH], tree))
        together = threading.Barrier(len(jobs))
        with ThreadPoolExecutor(len(jobs)) as pool:
            asked = list(pool.map(start, jobs))
        ended = list(map(finish, jobs, asked))
    assert (len(ended), len(set(ended))) == (50, 10)


def test_a_small_import_passes_the_backlog_of_a_huge_one(stack, store, monkeypatch):
    """The source holds every worker, then lets one go. That one must turn to the small import."""
    part, silo = bytes(PART_BYTES), stack.silo
    store.objects = {f"huge/{n:03}": part for n in range(500)} | {"small/a": b"a"}
    monkeypatch.setattr(store, "_etag", lambda key: '"not-an-md5"')
    gates = {}

    def hold(request, key, reply):
        if key and len(reply[2]) > 1:
            gates.setdefault(key, threading.Event()).wait()
        return reply

    store.tamper = hold
    huge = silo.imports.from_bucket("s3://data/huge", endpoint=store.url)
    try:
        until(lambda: len(gates) == COPY_WORKERS)
        small = silo.imports.from_bucket("s3://data/small", endpoint=store.url)
        until(lambda: silo.datasets.get(small.ref).state == "importing")
        gates[min(gates)].set()
        until(lambda: silo.datasets.get(small.ref).state == "stored", 50)
        assert silo.datasets.get(huge.ref).bytes_done == PART_BYTES
    finally:
        silo.datasets.cancel(huge.ref)
        store.tamper = lambda request, key, reply: error(404, "NoSuchKey")
        for gate in list(gates.values()):
            gate.set()
