"""What an operator allows an organisation."""

from pydantic import BaseModel, ByteSize, Field

from silo.aws.writes import Update
from silo.model.accounts import Limits, Org
from silo.model.datasets import MAX_BYTES
from silo.model.errors import Conflict, Invalid
from silo.model.text import size
from silo.service.accounts.access import Caller, act_in, find_org
from silo.service.events import commit, event
from silo.service.ingest.roles import checked_arn

MIN_QUOTA = 10**6
MAX_ROLES = 100


class NewQuota(BaseModel, extra="forbid"):
    quota: ByteSize | None = Field(description="Bytes, or such as '2 TB'. Null is the default.")


class Allowance(BaseModel, extra="forbid"):
    role_arn: str
    allowed: bool = True


def show(caller: Caller, name: str | None) -> Limits:
    org = _find(caller, name)
    quota = org.quota_bytes or caller.cloud.settings.quota_bytes
    return Limits(org.name, quota, list(org.allowed_roles))


def set_quota(caller: Caller, name: str | None, request: NewQuota) -> Limits:
    caller.require_operator("set a quota")
    quota = None if request.quota is None else int(request.quota)
    if quota is not None and not MIN_QUOTA <= quota <= MAX_BYTES:
        raise Invalid(
            f"A quota is from {size(MIN_QUOTA)} to {size(MAX_BYTES)}. Write it as 500GB or 1.5TB.",
            field="quota",
        )
    org = _find(caller, name)
    changed = event("Quota Changed", org.id, caller.user.email, quota_bytes=quota)
    commit(caller.cloud, changed, Update(org, set={"quota_bytes": quota}))
    return show(caller, org.id)


def allow_role(caller: Caller, name: str | None, request: Allowance) -> Limits:
    caller.require_operator("allow a role in the deployment's own account")
    org, arn = _find(caller, name), checked_arn(request.role_arn)
    roles = {*org.allowed_roles, arn} if request.allowed else {*org.allowed_roles} - {arn}
    if len(roles) > MAX_ROLES:
        raise Conflict(f"An organisation is allowed at most {MAX_ROLES} roles. Revoke one.")
    title = "Role Allowed" if request.allowed else "Role Revoked"
    changed = event(title, org.id, caller.user.email, role_arn=arn)
    commit(caller.cloud, changed, Update(org, set={"allowed_roles": sorted(roles)}))
    return show(caller, org.id)


def _find(caller: Caller, name: str | None) -> Org:
    """An operator need not be a member."""
    if name and caller.user.operator:
        return find_org(caller.cloud, name)
    return act_in(caller, name).org
