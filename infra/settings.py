"""What an operator can choose, as in `cdk deploy -c copy_workers=100`."""

from typing import Self

from constructs import Construct
from pydantic import BaseModel, Field


class Settings(BaseModel, frozen=True):
    copy_workers: int = Field(default=3, ge=2, le=1000)
    """With two for each other queue, the default fits a new account's quota of ten."""
    quota_gb: int = Field(default=100, ge=1, le=10_000)
    silo_secret: str | None = Field(default=None, pattern=r"^arn:[\w-]+:secretsmanager:.+-\w{6}$")
    """Keeps the silo in an outside bucket: the full ARN of the secret that describes it."""

    @classmethod
    def from_context(cls, scope: Construct) -> Self:
        given = {name: scope.node.try_get_context(name) for name in cls.model_fields}
        return cls.model_validate(
            {name: value for name, value in given.items() if value is not None}
        )
