"""Who is calling. Everything is read afresh for each request, so a revocation works at once."""

from dataclasses import dataclass

from silo.aws.cloud import Cloud
from silo.model.accounts import Member, Org, Role, Token, User
from silo.model.base import Name
from silo.model.clusters import Cluster
from silo.model.errors import Forbidden, Invalid, NotFound, Unauthorized
from silo.model.names import is_id, tidy
from silo.model.text import examples
from silo.service.accounts.secrets import hash_of, matches, owner_of

TOKEN_ID_LENGTH = 12


@dataclass(frozen=True)
class Caller:
    """A signed-in user."""

    cloud: Cloud
    user: User
    token: Token

    def require_operator(self, action: str) -> None:
        if not self.user.operator:
            raise Forbidden(f"Only an operator of this deployment can {action}.")


@dataclass(frozen=True)
class Actor(Caller):
    """A user acting in one of their organisations."""

    org: Org
    role: Role

    def is_in(self, org: str | None) -> bool:
        """Whether the ORG of a reference, if it has one, is the organisation acted in."""
        return org in (None, self.org.name, self.org.id)

    def require_owner(self, action: str) -> None:
        if self.role != "owner":
            raise Forbidden(f"Only an owner of {self.org.name!r} can {action}. Ask one.")


@dataclass(frozen=True)
class Agent:
    """Whoever holds a cluster's token."""

    cloud: Cloud
    cluster: Cluster


class RevokedToken(str):
    """What claims to be a cluster's revoked token. The use case that takes one checks it."""


class Homeless(NotFound):
    """The user is in no organisation."""


def identify(cloud: Cloud, secret: str) -> Caller | Agent:
    owner = owner_of(secret)
    if owner.startswith("cl-"):
        cluster = cloud.table.get(Cluster, id=owner)
        if cluster and matches(secret, cluster.token):
            return Agent(cloud, cluster)
        raise Unauthorized(
            "The cluster token is wrong or revoked. Get a new one with `silo cluster rotate`."
        )
    token = cloud.table.get(Token, user=owner, id=hash_of(secret)[:TOKEN_ID_LENGTH])
    if token and matches(secret, token.hash) and (user := cloud.table.get(User, id=owner)):
        return Caller(cloud, user, token)
    raise Unauthorized("The token is missing, wrong or revoked. Sign in with `silo login URL`.")


def act_in(caller: Caller, name: str | None) -> Actor:
    """In the organisation named, or else the token's own, or else the user's only one."""
    if actor := act_in_any(caller, name):
        return actor
    raise Homeless("You are in no organisation. Ask an owner to add you, or run `silo org create`.")


def act_in_any(caller: Caller, name: str | None) -> Actor | None:
    """As `act_in`, for what a user who is in no organisation may also do."""
    if name:
        if actor := as_member(caller, find_id(caller.cloud, caller.user.id, "org", name)):
            return actor
        raise NotFound(f"You are in no organisation {name!r}. See `silo org list`.")
    if actor := as_member(caller, caller.token.org):
        return actor
    joined = list(caller.cloud.table.query(Name, scope=caller.user.id, noun="org"))
    if len(joined) > 1:
        choices = examples([org.name for org in joined])
        raise Invalid(f"Choose an organisation with --org or SILO_ORG: {choices}.", field="org")
    return as_member(caller, joined[0].id) if joined else None


def find_org(cloud: Cloud, name_or_id: str) -> Org:
    """Whoever is asking."""
    if org := cloud.table.get(Org, id=find_id(cloud, Name.EVERYWHERE, "org", name_or_id) or ""):
        return org
    raise NotFound(f"There is no organisation {name_or_id!r}. Check its spelling.", field="org")


def find_id(cloud: Cloud, scope: str, noun: str, name_or_id: str) -> str | None:
    """An id is passed through unchecked: the caller decides who may see its record."""
    name = tidy(name_or_id)
    if is_id(name):
        return name
    found = cloud.table.get(Name, scope=scope, noun=noun, name=name)
    return found.id if found else None


def as_member(caller: Caller, org_id: str | None) -> Actor | None:
    table, user = caller.cloud.table, caller.user
    member = table.get(Member, org=org_id, email=user.email) if org_id else None
    if member and member.user == user.id and (org := table.get(Org, id=org_id)):
        return Actor(caller.cloud, user, caller.token, org, member.role)
    return None
