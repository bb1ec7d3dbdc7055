"""Starting imports. Each returns at once; `datasets.wait` follows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from silo.client.api import Api
from silo.model.datasets import DatasetInfo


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
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        replace_source: bool = False,
    ) -> DatasetInfo:
        """Imports `s3://BUCKET[/PREFIX]`. Without keys, the bucket is read anonymously."""
        request = {
            "bucket": url,
            "name": name,
            "endpoint": endpoint,
            "region": region,
            "access_key_id": access_key_id,
            "secret_access_key": secret_access_key,
            "session_token": session_token,
            "include": include,
            "exclude": exclude,
            "replace_source": replace_source,
        }
        return self._api.call("POST", "/imports/bucket", DatasetInfo, request)
