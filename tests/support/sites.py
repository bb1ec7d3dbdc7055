"""A cluster on the in-process service, as its keeper and its users see it."""

from dataclasses import dataclass
from pathlib import Path

from silo.cluster.keeper import Keeper
from tests.support.programs import Shell, shell_for


@dataclass
class Site:
    service: object
    store: object
    keeper: Keeper
    folder: Path

    @classmethod
    def at(cls, service, store, folder):
        keeper = service.keeper(folder / "root")
        keeper.check_in()
        return cls(service, store, keeper, folder)

    @property
    def root(self):
        return self.keeper.root

    @property
    def researcher(self):
        return shell_for(self.service.operator, SILO_ROOT=str(self.root.path))

    @property
    def owner(self):
        return Shell(self.researcher.env | {"SILO_CLUSTER_TOKEN": self.keeper.service.api.token})

    @property
    def offline(self):
        return Shell({"SILO_ROOT": str(self.root.path)})

    def stored(self, name, objects, silo=None):
        self.store.objects = objects
        dataset = self.service.imported(self.store, name, silo)
        assert dataset.state == "stored", dataset.error
        return dataset

    def cached(self, name, objects, silo=None):
        dataset = self.stored(name, objects, silo)
        self.service.pulled(dataset.ref, self.keeper, silo)
        return self.root.find(dataset.ref)

    def launch_file(self, text, name="job.isc"):
        (self.folder / name).write_text(text)
        return self.folder / name

    def tidy(self):
        """What an agent does about withdrawals at each heartbeat."""
        return self.keeper.delete(self.keeper.check_in().withdrawn)

    def states(self, silo=None):
        return {c.label: c.state for c in (silo or self.service.operator).caches.list()}
