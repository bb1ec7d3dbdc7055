from contextlib import suppress

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import AnyUser, OrgMember, Paged, bearer
from silo.handlers.runtime import cloud
from silo.model.accounts import ConsoleLink, Identity, MemberInfo, OrgInfo, TokenInfo
from silo.model.base import Page
from silo.model.errors import Unauthorized
from silo.service.accounts import members, orgs, sessions, tokens
from silo.service.accounts.access import Caller, identify

router = Router()


@router.post("/v1/login", summary="Trade an invite for a token")
def accept_invite(request: members.Acceptance) -> Identity:
    caller = None
    with suppress(Unauthorized):
        caller = identify(cloud(), bearer())
    return members.accept(cloud(), request, caller if isinstance(caller, Caller) else None)


@router.get("/v1/me", summary="Who this token belongs to")
def show_identity(caller: AnyUser) -> Identity:
    return tokens.identity(caller)


@router.post("/v1/console/links", summary="Get a one-time link that signs you in to the console")
def link_console(caller: AnyUser) -> ConsoleLink:
    return sessions.link(caller)


@router.post("/v1/tokens", summary="Create an API token")
def create_token(caller: AnyUser, request: tokens.NewToken, org: str | None = None) -> TokenInfo:
    return tokens.create(caller, org, request)


@router.get("/v1/tokens", summary="List your API tokens")
def list_tokens(caller: AnyUser, paging: Paged) -> Page[TokenInfo]:
    return tokens.list_tokens(caller, paging)


@router.delete("/v1/tokens/<token_id>", summary="Revoke one of your API tokens")
def revoke_token(caller: AnyUser, token_id: str) -> TokenInfo:
    return tokens.revoke(caller, token_id)


@router.post("/v1/orgs", summary="Create an organisation that you own")
def create_org(caller: AnyUser, request: orgs.NewOrg) -> OrgInfo:
    return orgs.create(caller.cloud, caller.user, request)


@router.get("/v1/orgs", summary="List your organisations")
def list_orgs(caller: AnyUser, paging: Paged) -> Page[OrgInfo]:
    return orgs.list_orgs(caller, paging)


@router.post("/v1/members", summary="Add or invite a member, or change a role")
def add_member(actor: OrgMember, request: members.NewMember) -> MemberInfo:
    return members.add(actor, request)


@router.get("/v1/members", summary="List the members")
def list_members(actor: OrgMember, paging: Paged) -> Page[MemberInfo]:
    return members.list_members(actor, paging)


@router.delete("/v1/members", summary="Remove a member, or leave")
def remove_member(actor: OrgMember, email: str) -> MemberInfo:
    return members.remove(actor, email)
