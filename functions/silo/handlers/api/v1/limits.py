from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import AnyUser
from silo.model.accounts import Limits
from silo.service.accounts import limits

router = Router()


@router.get("/v1/limits", summary="Show an organisation's quota and allowed roles")
def show_limits(caller: AnyUser, org: str | None = None) -> Limits:
    return limits.show(caller, org)


@router.put("/v1/limits/quota", summary="Set an organisation's quota, as an operator")
def set_quota(caller: AnyUser, request: limits.NewQuota, org: str | None = None) -> Limits:
    return limits.set_quota(caller, org, request)


@router.put("/v1/limits/role", summary="Allow a role in the deployment's account, as an operator")
def allow_role(caller: AnyUser, request: limits.Allowance, org: str | None = None) -> Limits:
    return limits.allow_role(caller, org, request)
