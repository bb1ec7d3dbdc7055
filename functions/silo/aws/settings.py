"""What a Lambda is told through its environment."""

import os
from typing import Self

from pydantic import BaseModel


class Settings(BaseModel, frozen=True):
    table: str
    bus: str = ""
    key: str = ""
    bucket: str = ""
    work_bucket: str = ""
    queues: dict[str, str] = {}

    store_endpoint: str | None = None
    """With `store_bucket`, an outside silo. Its keys are given here or in `store_secret`."""
    store_bucket: str | None = None
    store_region: str = "us-east-1"
    store_secret: str | None = None
    store_access_key_id: str | None = None
    store_secret_access_key: str | None = None

    quota_bytes: int = 100 * 10**9
    heartbeat_seconds: int = 30
    local: bool = False
    """Local mode: sources may be plain HTTP and have private addresses."""

    @classmethod
    def from_environment(cls) -> Self:
        ours = {k[5:].lower(): v for k, v in os.environ.items() if k.startswith("SILO_")}
        queues = {k[6:]: v for k, v in ours.items() if k.startswith("queue_")}
        return cls.model_validate(ours | {"queues": queues})
