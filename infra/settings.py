"""What an operator can choose: in cdk.json under the stack's name, or with `-c name=value`."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

DISPATCH_WORKERS = 2
SPARE = 2
"""Concurrency that workers may never take: one for the API, one for the sweep."""

Workers = Annotated[int, Field(ge=2, le=1000)]
Retention = Annotated[Literal[7, 14, 30, 90, 180, 365, 731], BeforeValidator(int)]


class Settings(BaseModel, frozen=True, extra="forbid"):
    stage: str | None = Field(default=None, pattern=r"^[a-z][a-z0-9]{0,15}$")

    lambda_quota: int = 10
    """The concurrent executions that this stack may count on. A new account has ten."""
    copy_workers: Workers = 2
    plan_workers: Workers = 2
    prepare_workers: Workers = 2
    quota_gb: int = Field(default=100, ge=1, le=10_000)
    requests_per_second: int = Field(default=100, ge=1, le=10_000)

    silo_secret: str | None = Field(default=None, pattern=r"^arn:[\w-]+:secretsmanager:.+-\w{6}$")
    """Keeps the silo in an outside bucket: the full ARN of the secret that describes it."""
    domain: str | None = Field(default=None, pattern=r"^([a-z0-9-]+\.)+[a-z][a-z0-9-]+$")
    certificate: str | None = Field(default=None, pattern=r"^arn:[\w-]+:acm:.+:certificate/.+$")
    table: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]{3,255}$")
    """A table that was restored from a backup, to use in place of the stack's own."""

    alarm_email: str | None = Field(default=None, pattern=r"^[^@\s]+@[^@\s]+$")
    log_days: Retention = 30

    @property
    def stack(self) -> str:
        return _stack(self.stage)

    @classmethod
    def from_context(cls, context: Mapping[str, Any]) -> Self:
        # The CDK keeps keys of its own there, so only what looks like ours counts as a mistake.
        given = {k: v for k, v in context.items() if get_close_matches(k, cls.model_fields, 1, 0.8)}
        return cls.model_validate(context.get(_stack(given.get("stage")), {}) | given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        workers = self.copy_workers + self.plan_workers + self.prepare_workers + DISPATCH_WORKERS
        if workers + SPARE > self.lambda_quota:
            raise ValueError(
                f"{workers} workers would starve the API under a lambda_quota of "
                f"{self.lambda_quota}. Have AWS raise the account's concurrent executions, then "
                f"set lambda_quota to {workers + SPARE} or more"
            )
        if bool(self.domain) != bool(self.certificate):
            raise ValueError("give both domain and certificate, or neither")
        return self


def _stack(stage: str | None) -> str:
    return f"Silo-{stage}" if stage else "Silo"
