"""Development containers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from silo.client.api import Api, poll
from silo.model.clusters import CacheInfo
from silo.model.containers import ContainerInfo, Renewal


@dataclass(frozen=True)
class Containers:
    _api: Api

    def create(
        self, name: str, cluster: str, image: str | None = None, dataset: str | None = None
    ) -> ContainerInfo:
        request = {"name": name, "cluster": cluster, "image": image, "dataset": dataset}
        return self._api.call("POST", "/containers", ContainerInfo, request)

    def get(self, name: str) -> ContainerInfo:
        return self._api.call("GET", "/container", ContainerInfo, name=name)

    def choices(self, name: str) -> Sequence[CacheInfo]:
        """What is available on its cluster."""
        return self._api.call("GET", "/container/choices", list[CacheInfo], name=name)

    def mount(self, name: str, dataset: str) -> ContainerInfo:
        request = {"dataset": dataset}
        return self._api.call("PUT", "/container/mount", ContainerInfo, request, name=name)

    def stop(self, name: str) -> ContainerInfo:
        """Returns once it has stopped."""
        asked = self._api.call("PUT", "/container/stop", ContainerInfo, name=name)
        *_, last = poll(asked, lambda _: self.get(name), lambda now: now.state != "stopping")
        return last

    def delete(self, name: str) -> ContainerInfo:
        return self._api.call("DELETE", "/container", ContainerInfo, name=name)

    def list(self) -> Iterator[ContainerInfo]:
        return self._api.pages("/containers", ContainerInfo)


@dataclass(frozen=True)
class ContainerSession:
    """One start of a container, as the machine that runs it tells the service."""

    api: Api
    name: str
    id: str

    def start(self, host: str) -> ContainerInfo:
        request = {"id": self.id, "host": host}
        return self.api.call("PUT", "/container/session", ContainerInfo, request, name=self.name)

    def renew(self) -> Renewal:
        return self.api.call(
            "PATCH", "/container/session", Renewal, name=self.name, session=self.id
        )

    def end(self) -> ContainerInfo:
        path = "/container/session"
        return self.api.call("DELETE", path, ContainerInfo, name=self.name, session=self.id)
