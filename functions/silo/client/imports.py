"""Starting imports. Each returns at once; `datasets.wait` follows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from silo.client.api import Api
from silo.model.datasets import DatasetInfo
from silo.model.sources import InboxKeys


@dataclass(frozen=True)
class Imports:
    _api: Api

    def from_bucket(
        self,
        url: str,
        *,
        name: str | None = None,
        endpoint: str = "",
        region: str = "",
        access_key_id: str = "",
        secret_access_key: str = "",
        session_token: str = "",
        role_arn: str = "",
        requester_pays: bool = False,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        replace_source: bool = False,
    ) -> DatasetInfo:
        """Imports `s3://BUCKET[/PREFIX]`. Without keys or a role, it is read anonymously."""
        request = {
            "bucket": url,
            "name": name,
            "endpoint": endpoint,
            "region": region,
            "access_key_id": access_key_id,
            "secret_access_key": secret_access_key,
            "session_token": session_token,
            "role_arn": role_arn,
            "requester_pays": requester_pays,
            "include": include,
            "exclude": exclude,
            "replace_source": replace_source,
        }
        return self._api.call("POST", "/imports/bucket", DatasetInfo, request)

    def from_hub(
        self,
        url: str,
        *,
        name: str | None = None,
        hub_token: str = "",
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        replace_source: bool = False,
    ) -> DatasetInfo:
        """Imports `hf://datasets/OWNER/NAME[@REVISION]` or `hf://OWNER/MODEL[@REVISION]`."""
        request = {
            "url": url,
            "name": name,
            "hub_token": hub_token,
            "include": include,
            "exclude": exclude,
            "replace_source": replace_source,
        }
        return self._api.call("POST", "/imports/hub", DatasetInfo, request)

    def inbox(self, name: str, *, replace_source: bool = False) -> InboxKeys:
        """Keys for an hour. Files written under `url`, then `_READY`, become a version."""
        request = {"name": name, "replace_source": replace_source}
        return self._api.call("POST", "/imports/inbox", InboxKeys, request)
