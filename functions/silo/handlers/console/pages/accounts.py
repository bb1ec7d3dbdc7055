"""Signing in and out; organisations, members, tokens and activity."""

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.console.app import (
    AnyUser,
    MemberOrHomeless,
    OrgMember,
    paging,
    query,
    submitted,
    visit,
)
from silo.handlers.console.views import Reply, page, redirect, reveal, url
from silo.handlers.runtime import cloud
from silo.model.errors import SiloError, Unauthorized
from silo.service.accounts import activity, members, orgs, sessions, tokens

router = Router()


@router.get("/enter", summary="Follow a one-time link")
def enter() -> Reply:
    # Another site must not be able to sign someone in to an account of its choosing, unasked.
    if visit().from_elsewhere or visit().refusal or not query("code").startswith("silo_link_"):
        return page("sign_in", code="" if visit().refusal else query("code"))
    try:
        _begin(query("code"))
    except Unauthorized as error:
        if not visit().caller:
            visit().refusal = error
    return redirect(url("/datasets"))


@router.post("/sign-in", summary="Sign in with a token, an invite or a link")
def sign_in() -> Reply:
    if token := _begin(visit().typed("secret")):
        return page("welcome", token=token)
    return redirect(url("/datasets") if visit().back.startswith("/enter") else None)


@router.post("/sign-out", summary="Sign out")
def sign_out(caller: AnyUser) -> Reply:
    sessions.end(caller, visit().session)
    visit().sign_in("")
    return redirect("/")


@router.get("/organisations", summary="Your organisations")
def show_orgs(caller: AnyUser) -> Reply:
    return page("organisations", orgs=orgs.list_orgs(caller, paging()))


@router.post("/organisations", summary="Create an organisation")
def create_org(caller: AnyUser) -> Reply:
    org = orgs.create(caller.cloud, caller.user, submitted(orgs.NewOrg))
    return redirect(url("/datasets", org=org.name), f"Created {org.name}.")


@router.get("/members", summary="The members")
def show_members(actor: OrgMember) -> Reply:
    return page("members", members=members.list_members(actor, paging()))


@router.post("/members", summary="Add or invite a member, or change a role")
def add_member(actor: OrgMember) -> Reply:
    member = members.add(actor, submitted(members.NewMember))
    if member.invite:
        return reveal(member, "/members")
    return redirect(notice=f"{member.email} now has the role {member.role}.")


@router.post("/members/remove", summary="Remove a member, or leave")
def remove_member(actor: OrgMember) -> Reply:
    member = members.remove(actor, visit().typed("member"))
    return redirect("/" if member.email == actor.user.email else None, f"Removed {member.email}.")


@router.get("/tokens", summary="Your API tokens")
def show_tokens(caller: MemberOrHomeless) -> Reply:
    return page("tokens", tokens=tokens.list_tokens(caller, paging()))


@router.post("/tokens", summary="Create an API token")
def create_token(caller: MemberOrHomeless) -> Reply:
    return reveal(tokens.create(caller, query("org"), submitted(tokens.NewToken)), "/tokens")


@router.post("/tokens/<token_id>/revoke", summary="Revoke one of your API tokens")
def revoke_token(caller: AnyUser, token_id: str) -> Reply:
    return redirect(notice=f"Revoked {tokens.revoke(caller, token_id).name}.")


@router.get("/activity", summary="What has happened")
def show_activity(actor: OrgMember) -> Reply:
    return page("activity", activity=activity.list_activity(actor, paging(50)))


def _begin(secret: str) -> str | None:
    present = visit().caller
    try:
        session, token = sessions.begin(cloud(), secret, present)
    except SiloError as error:
        error.field = "secret"
        raise
    if present:
        sessions.end(present, visit().session)
    visit().sign_in(session)
    return token
