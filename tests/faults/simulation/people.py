"""Users and agents, who go through the real SDK and take no care of each other."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from silo.client import Silo
from silo.client.agents import AgentApi
from silo.client.api import Api
from silo.client.uploads import describe
from silo.model.datasets import DatasetInfo
from silo.model.errors import Damaged, SiloError
from silo.store.chunks import digest
from silo.store.folder import LocalFolder
from silo.store.manifest import Manifest
from silo.store.reader import read_in_order
from tests.faults.simulation.deployment import URL
from tests.support.trees import noise, write_tree

NAMES = ("images", "images", "images", "text")
CLUSTERS = ("east", "west")
DISK = {"root": "/cache", "bytes_free": 1 << 30, "bytes_used": 0, "inodes_used": 0}
# Few contents, so that packs are reused, and come back under names that were collected.
CONTENTS = {
    "a": [noise(20), noise(20, 1)],
    "b/big": [noise(300, 2), noise(300, 2)[:280] + bytes(20), None],
    "b/empty": [b"", None],
    "c": [b"c" * 100, noise(100, 3), None],
}


class People:
    def __init__(self, deployment, origins, promises):
        self._deployment, self._origins, self._promises = deployment, origins, promises
        self._random, self._sleep = deployment.random, deployment.scheduler.sleep
        self._silo = Silo(URL, deployment.operator.api.token)
        self._folder = Path(deployment.enter_context(tempfile.TemporaryDirectory()))
        self._agents = [
            AgentApi(Api(URL, self._silo.clusters.register(name).token)) for name in CLUSTERS
        ]
        self._gave_up = False
        self._last, self._seen, self._deleted, self.done = {}, [], [], Counter()

    def arrive(self):
        """Starts some users and the agents, all within the next moments.

        Often the last to leave cancels an import, and the first to come back retries it.
        """
        spawn, random = self._deployment.scheduler.spawn, self._random
        returning, self._gave_up = self._gave_up, random.random() < 0.5
        if returning:
            spawn("returner", lambda: self._try(self.retry, NAMES[0]), 2 * random.random())
        for number in range(random.randint(1, 3)):
            spawn(f"user {number}", self._user, random.random() + 2 * returning)
        if self._gave_up:
            spawn("quitter", lambda: self._try(self.give_up, NAMES[0]), 25)
        self.wake_agents(random.choice([0.5, 3, 70]))

    def wake_agents(self, delay):
        for name, agent in zip(CLUSTERS, self._agents, strict=True):
            self._deployment.scheduler.spawn(name, lambda a=agent: self._agent(a), delay)

    def _user(self):
        weights = {self.from_bucket: 3, self.from_hub: 2, self.upload: 2, self.cancel: 1}
        weights |= {self.retry: 3, self.delete: 3, self.restore: 2, self.mend: 1.5}
        weights |= {self.think_again: 2, self.cache: 3, self.uncache: 0.5}
        for action in self._random.choices(list(weights), list(weights.values()), k=3):
            self._try(action, self._random.choice(NAMES))
            self._pause()

    def _try(self, action, name):
        with suppress(SiloError):
            action(name)
            self.done[action.__name__] += 1

    def _pause(self):
        self._sleep(self._random.choice([0, 1, 2, 5]) * self._random.random())

    def from_bucket(self, name):
        keys = {"access_key_id": "id", "secret_access_key": "secret"}
        return self._import(self._silo.imports.from_bucket, "s3://data", name, **keys)

    def from_hub(self, name):
        self._import(self._silo.imports.from_hub, "hf://datasets/some/data", name)

    def upload(self, name):
        tree = self._tree(name)
        folder = self._folder / digest(repr(tree).encode())
        if not folder.exists():
            write_tree(folder, tree)
        self._origins.trees[describe(LocalFolder(folder))["fingerprint"]] = tree
        self._seen.append(self._silo.uploads.from_folder(folder, name=name, replace_source=True))

    def cancel(self, name):
        self._silo.datasets.cancel(name)

    def retry(self, name):
        self._silo.datasets.retry(name)

    def give_up(self, name):
        self._random.choice([self.from_bucket, self.from_hub])(name)
        self._sleep(1.5 * self._random.random())
        self.cancel(name)

    def think_again(self, name):
        self.give_up(name)
        self._try(self.retry, name)

    def delete(self, name):
        self._deleted.append(ref := self._some_ref(name))
        self._silo.datasets.delete(ref)

    def restore(self, name):
        self._silo.datasets.restore(self._random.choice(self._deleted[-3:] or [name]))

    def mend(self, name):
        version = self._silo.datasets.get(name).version_id
        self._silo.api.call("POST", f"/versions/{version}/damage", DatasetInfo)
        self._last[name] = self._promises.tree_of(version)
        self._random.choice([self.from_bucket, self.upload, self.think_again])(name)

    def cache(self, name):
        cluster, follow = self._random.choice(CLUSTERS), self._random.random() < 0.3
        self._silo.caches.add(self._some_ref(name), [cluster], follow=follow)

    def uncache(self, name):
        self._silo.caches.remove(name, self._random.choice(CLUSTERS))

    def _import(self, start, url, name, **keys):
        tree = self._origins.add(self._tree(name))
        self._seen.append(start(url, name=name, exclude=[tree], replace_source=True, **keys))
        return self._seen[-1]

    def _tree(self, name):
        if name not in self._last or self._random.random() < 0.6:
            chosen = {path: self._random.choice(each) for path, each in CONTENTS.items()}
            self._last[name] = {path: data for path, data in chosen.items() if data is not None}
        return self._last[name]

    def _some_ref(self, name):
        if not self._seen or self._random.random() < 0.2:
            return name
        return self._random.choice(self._seen[-4:]).ref

    def _agent(self, agent):
        with suppress(SiloError):
            orders = agent.heartbeat(DISK, True)
            for withdrawal in orders.withdrawn:
                agent.removed(withdrawal)
            for cache in orders.wanted:
                if cache.state != "available":
                    self._fill(agent, cache)

    def _fill(self, agent, cache):
        agent.report(cache, "downloading")
        remote, tree = agent.open(cache), {}
        try:
            for chunk, data in read_in_order(remote, Manifest(cache.manifest, remote.get).chunks()):
                tree[chunk.path] = tree.get(chunk.path, b"") + data
        except Damaged as error:
            self._promises.unreadable(cache.version_id, error)
            raise
        self._promises.delivered(cache.version_id, tree)
        agent.report(cache, "available")
        self.done["fill"] += 1
