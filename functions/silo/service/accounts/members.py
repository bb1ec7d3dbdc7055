"""Who belongs to an organisation, and how they get in."""

import re

from pydantic import BaseModel, Field, SecretStr

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Delete, Replace, Update, Write
from silo.model.accounts import Identity, Invite, Member, MemberInfo, Org, Role, User
from silo.model.base import DAY, Name, Page, now
from silo.model.errors import Conflict, Invalid, NotFound, Unauthorized
from silo.model.names import new_id
from silo.service.accounts import tokens
from silo.service.accounts.access import Actor, Caller, find_id
from silo.service.accounts.secrets import hash_of, new_secret
from silo.service.events import commit_or_conflict, event
from silo.service.paging import Paging

INVITE_LIFE = 7 * DAY


class NewMember(BaseModel, extra="forbid"):
    email: str
    role: Role | None = None
    """A new member is a `member` by default. One who is there already keeps their role."""


class Acceptance(BaseModel, extra="forbid"):
    invite: SecretStr
    retry_secret: SecretStr | None = Field(default=None, min_length=32)
    """Random text that only the caller knows. With it, a login honours Idempotency-Key."""


def add(actor: Actor, request: NewMember) -> MemberInfo:
    """Adds a user, changes a role, or invites someone."""
    actor.require_owner("add members")
    cloud, email = actor.cloud, checked_email(request.email)
    user = find_user(cloud, email)
    present = cloud.table.get(Member, org=actor.org.id, email=email)
    role = request.role or (present.role if present else "member")
    # No address is ever verified, and any owner can invite one and accept it themselves. So an
    # account is taken on trust only if an operator or this same owner invited it.
    if user and ((present and present.user) or user.vouched_by in (None, actor.user.id)):
        admit(cloud, actor.org, user, role, by=actor.user.email)
        return MemberInfo(email, role, "active")
    code, hashed = new_secret("invite")
    expires = now() + INVITE_LIFE
    inviter = None if actor.user.operator else actor.user.id
    invited = Member(
        org=actor.org.id, email=email, role=role, invite=hashed, invited_by=inviter, expires=expires
    )
    commit_or_conflict(
        cloud,
        "The members",
        event("Member Invited", actor.org.id, actor.user.email, email=email, role=role),
        Replace(invited, when={"user": None}),
        Create(Invite(hash=hashed, org=actor.org.id, email=email, expires=expires)),
    )
    return MemberInfo(email, role, "invited", code)


def accept(cloud: Cloud, request: Acceptance, caller: Caller | None) -> Identity:
    """Spends an invite. It opens an existing account only to whoever is signed in to it."""
    invite = cloud.table.get(Invite, hash=hash_of(request.invite.get_secret_value().strip()))
    member = invite and cloud.table.get(Member, org=invite.org, email=invite.email)
    org = invite and cloud.table.get(Org, id=invite.org)
    if not (invite and member and org and member.invite == invite.hash):
        raise Unauthorized("The invite is wrong, used or expired. Ask an owner for a new one.")
    writes: list[Write] = [Delete(invite, when={"hash": invite.hash})]
    user = find_user(cloud, invite.email)
    if user is None:
        user = User(id=new_id("usr"), email=invite.email, vouched_by=member.invited_by)
        writes += new_account(user)
    elif caller is None or caller.user.id != user.id:
        raise Conflict(f"{user.email} has an account. Sign in to it first, then use the invite.")
    secret, token = tokens.mint(user, "login", org.id)
    _admit(cloud, org, user, member.role, member, user.email, *writes, Create(token))
    return Identity(user.email, user.operator, org.name, secret)


def admit(cloud: Cloud, org: Org, user: User, role: Role, by: str | None) -> None:
    present = cloud.table.get(Member, org=org.id, email=user.email)
    if not (present and present.user and present.role == role):
        _admit(cloud, org, user, role, present, by)


def remove(actor: Actor, email: str) -> MemberInfo:
    """Ends a member's access. What they imported belongs to the organisation, and stays."""
    email = checked_email(email)
    if email != actor.user.email:
        actor.require_owner("remove members")
    member = actor.cloud.table.get(Member, org=actor.org.id, email=email)
    if member is None:
        raise NotFound(f"{email} is not in {actor.org.name!r}. See `silo member list`.")
    writes: list[Write] = [Delete(member, when={"role": member.role, "user": member.user})]
    if member.user:
        writes += [Delete(membership(member.user, actor.org)), *_recount(actor.org, member, None)]
    removed = event("Member Removed", actor.org.id, actor.user.email, email=email)
    commit_or_conflict(actor.cloud, "The members", removed, *writes)
    return _info(member)


def list_members(actor: Actor, paging: Paging) -> Page[MemberInfo]:
    page = actor.cloud.table.page(Member, org=actor.org.id, **paging)
    return Page([_info(member) for member in page.items], page.next)


def checked_email(text: str) -> str:
    email = text.strip().lower()
    if not (re.fullmatch(r"[^@\s]{1,64}@[^@\s]{1,180}", email) and email.isprintable()):
        raise Invalid(f"{text[:254]!r} is not an email address.", field="email")
    return email


def find_user(cloud: Cloud, email: str) -> User | None:
    return cloud.table.get(User, id=find_id(cloud, Name.EVERYWHERE, "user", email) or "")


def new_account(user: User) -> list[Write]:
    name = Name(scope=Name.EVERYWHERE, noun="user", name=user.email, id=user.id)
    return [Create(user), Create(name)]


def membership(user: str, org: Org) -> Name:
    """Lists the organisation under the user."""
    return Name(scope=user, noun="org", name=org.name, id=org.id)


def _admit(
    cloud: Cloud, org: Org, user: User, role: Role, was: Member | None, by: str | None, *also: Write
) -> None:
    member = Member(org=org.id, email=user.email, role=role, user=user.id)
    settled = {"role": role, "user": user.id, "invite": None, "expires": None}
    commit_or_conflict(
        cloud,
        "The members",
        event("Member Added", org.id, by, email=user.email, role=role),
        Update(was, set=settled, when={"role": was.role, "user": was.user, "invite": was.invite})
        if was
        else Create(member),
        Replace(membership(user.id, org)),
        *_recount(org, was, role),
        *also,
    )


def _recount(org: Org, was: Member | None, role: Role | None) -> list[Write]:
    change = (role == "owner") - bool(was and was.user and was.role == "owner")
    if org.owners + change < 1:
        raise Conflict(f"{org.name!r} would have no owner. Make another member an owner first.")
    return [Update(org, add={"owners": change}, when={"owners": org.owners})] if change else []


def _info(member: Member) -> MemberInfo:
    return MemberInfo(member.email, member.role, "active" if member.user else "invited")
