"""A silo in an outside S3-compatible bucket."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Self

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from silo.client.login import full_url
from silo.local.process import aws_session
from silo.model.errors import Invalid

KEYS = ("SILO_STORE_ACCESS_KEY_ID", "SILO_STORE_SECRET_ACCESS_KEY")


@dataclass(frozen=True)
class OutsideStore:
    endpoint: str
    bucket: str
    region: str
    access_key_id: str
    secret_access_key: str = field(repr=False)

    @classmethod
    def checked(cls, endpoint: str | None, bucket: str | None) -> Self:
        """Finds a mistake now, instead of at the end of the first import."""
        key_id, secret = (os.environ.get(name) for name in KEYS)
        if not (endpoint and bucket and key_id and secret):
            raise Invalid(
                f"An outside silo needs --silo-endpoint, --silo-bucket, {' and '.join(KEYS)}."
            )
        region = os.environ.get("SILO_STORE_REGION", "us-east-1")
        store = cls(full_url(endpoint), bucket, region, key_id, secret)
        try:
            aws_session().client(
                "s3",
                endpoint_url=store.endpoint,
                region_name=region,
                aws_access_key_id=key_id,
                aws_secret_access_key=secret,
                config=Config(connect_timeout=5, retries={"max_attempts": 1}),
            ).list_objects_v2(Bucket=bucket, Prefix="datasets/", MaxKeys=1)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise Invalid(
                f"Cannot use {bucket!r} as the silo. Create it, or check the keys: {error}"
            ) from error
        return store

    @property
    def setting(self) -> str:
        return json.dumps(asdict(self))
