"""What a Lambda is told through its environment."""

import os
from typing import Self

from pydantic import BaseModel, Json, SecretStr


class OutsideStore(BaseModel, frozen=True, hide_input_in_errors=True):
    endpoint: str
    bucket: str
    region: str = "us-east-1"
    access_key_id: str
    secret_access_key: SecretStr


class Settings(BaseModel, frozen=True, hide_input_in_errors=True):
    table: str
    bus: str = ""
    key: str = ""
    bucket: str = ""
    work_bucket: str = ""
    inbox_bucket: str = ""
    inbox_role: str = ""
    reader_role: str = ""
    hub_endpoint: str = "https://huggingface.co"
    queues: dict[str, str] = {}

    store: Json[OutsideStore] | None = None
    """An outside silo, in local mode."""
    store_secret: str | None = None
    """On AWS, the secret that holds the same."""

    quota_bytes: int = 100 * 10**9
    heartbeat_seconds: int = 30
    local: bool = False
    """Local mode: sources may be plain HTTP and have private addresses."""

    @classmethod
    def from_environment(cls) -> Self:
        ours = {k[5:].lower(): v for k, v in os.environ.items() if k.startswith("SILO_")}
        queues = {k[6:]: v for k, v in ours.items() if k.startswith("queue_")}
        return cls.model_validate(ours | {"queues": queues})
