"""Datasets and their versions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from silo.client.api import Api, poll
from silo.model.datasets import IN_PROGRESS, DatasetInfo


@dataclass(frozen=True)
class Datasets:
    _api: Api

    def get(self, dataset: str) -> DatasetInfo:
        """`dataset` is an id, NAME or ORG/NAME, with an optional @VERSION."""
        return self._api.call("GET", "/dataset", DatasetInfo, ref=dataset)

    def list(self, public: bool = False) -> Iterator[DatasetInfo]:
        return self._api.pages("/datasets", DatasetInfo, public=public or None)

    def wait(
        self, dataset: DatasetInfo, watch: Callable[[DatasetInfo], None] = lambda state: None
    ) -> DatasetInfo:
        """Returns the version once it has ended. Check its `state`: it may have failed."""
        for state in poll(dataset, self._refresh, lambda d: d.state not in IN_PROGRESS):
            watch(state)
        return state

    def _refresh(self, dataset: DatasetInfo) -> DatasetInfo:
        return self._api.call("GET", f"/versions/{dataset.version_id}", DatasetInfo)
