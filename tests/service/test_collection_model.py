"""Random imports, retries, deletions and collections, cutting into each other at every request.

The model is what users were promised: each version that was stored reads back exactly, unless it
was deleted over seven days ago, and no number ever stands for two contents.
"""

import random
from collections import Counter
from contextlib import suppress

import time_machine

from silo.model.accounts import Org, User
from silo.model.base import DAY, HOUR, now
from silo.model.datasets import UNDO_SECONDS, Dataset, Version
from silo.model.errors import Conflict, Damaged, NotFound, Unavailable
from silo.model.messages import Seal
from silo.model.names import Ref
from silo.model.sources import BucketSource
from silo.service.accounts.access import Actor
from silo.service.catalog import collect, datasets, deletion, lifecycle
from silo.service.ingest import imports, seal, versions
from silo.store.chunks import Chunk
from silo.store.writer import PackWriter
from tests.support.memory_cloud import MemoryCloud
from tests.support.service import resources

SOURCE = BucketSource(endpoint=None, region="us-east-1", bucket="data", prefix="")
PATHS = "abc"


class Killed(BaseException):
    """A Lambda's end, by a crash or its timeout."""


class World:
    def __init__(self, seed, clock):
        self.random, self.clock, self.cloud = random.Random(seed), clock, MemoryCloud()
        user, org = User(id="usr-1", email="a@example.com"), Org(id="org-1", name="org")
        self.actor = Actor(self.cloud, user, None, org, "owner")
        self.trees, self.numbers = {}, {}
        self.workers, self.running, self.seen = [], [], Counter()
        self.cloud.pause = self.cut_in

    def step(self):
        weights = {self.begin: 3, self.start_worker: 8, self.end_worker: 6, self.seal: 5}
        weights |= {self.cancel: 1, self.retry: 3, self.delete: 2, self.restore: 1}
        weights |= {self.collect: 4, self.wait: 2, self.import_whole: 2, self.outrun_workers: 2}
        [action] = self.random.choices(list(weights), list(weights.values()))
        self.running.append(action)
        try:
            with suppress(Conflict, NotFound, Unavailable, Killed):
                action()
                self.seen[action.__name__] += 1
        finally:
            self.running.pop()

    def cut_in(self):
        collecting = self.running[-1:] == [self.collect]
        if not 0 < len(self.running) < 3 or self.random.random() > (0.1 if collecting else 0.02):
            return
        before = now()
        for _ in range(self.random.choice([1, 2, 4])):
            self.step()
        if collecting and (now() > before or self.random.random() < 0.1):
            raise Killed

    def begin(self):
        # Few contents, so that packs are reused, and come back under the same names.
        tree = {path: self.random.choice([b"x", b"y", b"z"]) + path.encode() for path in PATHS}
        pause, self.cloud.pause = self.cloud.pause, lambda: None
        try:
            _, version = versions.begin(self.actor, "data", SOURCE)
            self.trees[version.id] = tree
            versions.add_page(self.cloud, version, PATHS, files=3, bytes=6, cursor=None)
        finally:
            self.cloud.pause = pause

    def import_whole(self):
        with suppress(Conflict):
            self.begin()
        for number in range(len(PATHS)):
            self.start_worker(number)
            self.end_worker()
        self.seal()

    def outrun_workers(self):
        """Too rare by chance: a collection between a cancel and a retry, with workers in flight."""
        self.start_worker()
        self.cancel()
        dataset = datasets.find_dataset(self.actor, Ref.parse("data"))
        if not dataset.writer:
            self.cloud.table.write(versions.revise(dataset, due=now()))
        self.collect()
        self.retry()
        self.end_worker()

    def start_worker(self, number=None):
        """Writes its packs now. It may take any time to say so."""
        version = self.importing()
        number = self.random.randrange(len(PATHS)) if number is None else number
        path, base = PATHS[number], self.cloud.table.get(Version, id=version.base)
        with suppress(Damaged):  # Its version ended long ago, and the base is gone.
            known = datasets.manifest_of(self.cloud, base).at([(path, 0)]) if base else {}
            with PackWriter(self.cloud.packs(version.dataset).put) as writer:
                writer.add_range(Chunk(path, "file", 2), self.trees[version.id][path], known)
            self.workers.append((version, number, writer.chunks))

    def end_worker(self):
        if self.workers:
            worker = self.workers.pop(self.random.choice([-1, -1, 0]))
            versions.finish_part(self.cloud, *worker, done=2, copied=2)

    def seal(self):
        version = self.importing()
        try:
            seal.seal(self.cloud, Seal(version.id))
        except Damaged:
            present = versions.in_progress(self.cloud, version.id)
            assert not present or present.attempt != version.attempt

    def cancel(self):
        lifecycle.cancel(self.actor, "data")

    def retry(self):
        lifecycle.retry(self.actor, "data", imports.Credentials())

    def delete(self):
        deletion.delete(self.actor, self.any_ref())

    def restore(self):
        deletion.restore(self.actor, self.any_ref(), deletion.Restoring())

    def collect(self):
        for dataset in self.cloud.table.due(Dataset, now()):
            collect.collect(self.cloud, dataset, until=now() + 60)

    def wait(self):
        self.clock.shift(self.random.choice([HOUR, HOUR, DAY, 4 * DAY]))

    def importing(self):
        dataset = datasets.find_dataset(self.actor, Ref.parse("data"))
        version = versions.in_progress(self.cloud, dataset.writer)
        if version is None:
            raise NotFound("Nothing is importing.")
        return version

    def any_ref(self):
        found = self.cloud.table.get(Version, id=self.random.choice([*self.trees][-6:] or [""]))
        if found is None:
            raise NotFound("Nothing was imported yet.")
        return found.dataset if self.random.random() < 0.1 else f"{found.dataset}@{found.number}"

    def kept(self):
        """The versions that must be readable."""
        for version in self.cloud.table.by_id(Version, self.trees).values():
            dataset = self.cloud.table.get(Dataset, id=version.dataset)
            deletions = [at for at in (version.deleted_at, dataset.deleted_at) if at]
            if version.state == "stored" and not version.unchanged:
                assert (
                    self.numbers.setdefault((dataset.id, version.number), version.id) == version.id
                )
                if all(now() < at + UNDO_SECONDS for at in deletions):
                    yield dataset, version

    def check(self):
        newest = {}
        for dataset, version in self.kept():
            get = self.cloud.packs(dataset.id).get
            tree = {c.path: get(c.pack)[c.position :][: c.stored] for c in self.chunks(version)}
            assert tree == self.trees[version.id]
            if not version.deleted_at:
                newest[dataset] = version.id
        assert all(dataset.stored == id for dataset, id in newest.items())

    def chunks(self, version):
        return datasets.manifest_of(self.cloud, version).starting_at("")

    def settle(self):
        """Lets all run out, and checks that nothing is left that no version needs."""
        self.cloud.pause = lambda: None
        with suppress(Conflict, NotFound):
            self.cancel()
        for _ in range(3):
            self.clock.shift(UNDO_SECONDS)
            self.collect()
        self.check()
        assert not self.cloud.table.due(Dataset, now() + 999 * DAY)
        needed = {
            f"{dataset.id}/packs/{chunk.pack}"
            for dataset, version in self.kept()
            for chunk in self.chunks(version)
        }
        return needed, {name for name in self.cloud.silo.names() if "/packs/" in name}


def test_collection_racing_every_writer_loses_nothing(monkeypatch):
    monkeypatch.setattr(imports, "fresh_keys", lambda *given: None)
    # On the main thread, each deletion is a place where others can cut in.
    monkeypatch.setattr(collect, "ahead", lambda pool, work, items, window: map(work, items))
    seen = Counter()
    for seed in range(8):
        with time_machine.travel(1_800_000_000, tick=False) as clock:
            world = World(seed, clock)
            for _ in range(600):
                world.step()
                world.check()
            needed, present = world.settle()
        assert present == needed, f"seed {seed}"
        seen += world.seen + Counter(stored=len(world.numbers))
    assert min(seen[action] for action in ("outrun_workers", "delete", "restore")) > 4
    assert seen["stored"] > 40


def test_the_lease_outlasts_the_sweep():
    functions = resources("Lambda::Function").values()
    [sweep] = [f for f in functions if f["Handler"] == "silo.handlers.sweep.handler"]
    assert sweep["Timeout"] + 60 <= collect.LEASE
