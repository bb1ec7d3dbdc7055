"""Everything outside the process that a use case may touch. Clients are made on first use."""

from functools import cached_property
from typing import TYPE_CHECKING

import boto3
from botocore.config import Config
from botocore.handlers import add_expect_header

from silo.aws.bucket import Folder
from silo.aws.bus import Bus
from silo.aws.queues import Queues
from silo.aws.settings import OutsideStore, Settings
from silo.aws.table import Table
from silo.aws.vault import Vault

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

_QUICK = Config(connect_timeout=3, read_timeout=8, retries={"mode": "standard"})


class Cloud:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.session = boto3.Session()

    @cached_property
    def table(self) -> Table:
        return Table(self.session.client("dynamodb", config=_QUICK), self.settings.table)

    @cached_property
    def queues(self) -> Queues:
        return Queues(self.session.client("sqs", config=_QUICK), self.settings.queues)

    @cached_property
    def bus(self) -> Bus:
        return Bus(self.session.client("events", config=_QUICK), self.settings.bus)

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.session.client("kms", config=_QUICK), self.settings.key)

    def work(self, version: str) -> Folder:
        """Plan pages and manifest parts, which matter only until the version is sealed."""
        return Folder(self._s3, self.settings.work_bucket) / "work" / version

    def uploads(self, version: str) -> Folder:
        """Where clients stage bytes. Nothing here is trusted."""
        return Folder(self._s3, self.settings.work_bucket) / "uploads" / version

    def packs(self, dataset: str) -> Folder:
        return self.silo / dataset / "packs"

    def manifests(self, dataset: str) -> Folder:
        return self.silo / dataset / "manifests"

    @cached_property
    def silo(self) -> Folder:
        store = self.settings.store
        if self.settings.store_secret:
            secrets = self.session.client("secretsmanager", config=_QUICK)
            secret = secrets.get_secret_value(SecretId=self.settings.store_secret)
            store = OutsideStore.model_validate_json(secret["SecretString"])
        if store is None:
            return Folder(self._s3, self.settings.bucket) / "datasets"
        client = self.session.client(
            "s3",
            endpoint_url=store.endpoint,
            region_name=store.region,
            aws_access_key_id=store.access_key_id,
            aws_secret_access_key=store.secret_access_key.get_secret_value(),
            config=_s3_config(on_aws=False),
        )
        # The store may be far away, and asking leave to send costs every PUT a round trip.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        return Folder(client, store.bucket) / "datasets"

    @cached_property
    def _s3(self) -> "S3Client":
        client: S3Client = self.session.client("s3", config=_s3_config(not self.settings.local))
        return client


def _s3_config(on_aws: bool) -> Config:
    return Config(
        signature_version="s3v4",
        # Every PUT carries Content-MD5, so hashing the body again adds nothing.
        s3={"addressing_style": "virtual" if on_aws else "path", "payload_signing_enabled": False},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        retries={"mode": "standard", "max_attempts": 5},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
    )
