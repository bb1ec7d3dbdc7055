"""Who did what, and when."""

from collections.abc import Iterator
from dataclasses import dataclass

from silo.client.api import Api
from silo.model.activity import ActivityInfo


@dataclass(frozen=True)
class Activity:
    _api: Api

    def list(self) -> Iterator[ActivityInfo]:
        """Newest first. Pages are fetched as they are needed."""
        return self._api.pages("/activity", ActivityInfo)
