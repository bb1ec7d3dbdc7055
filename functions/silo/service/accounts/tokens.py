"""A user's API tokens."""

from pydantic import BaseModel

from silo.aws.writes import Create, Delete
from silo.model.accounts import Identity, Token, TokenInfo, User
from silo.model.base import Page, moment, now
from silo.model.errors import NotFound
from silo.model.names import checked_name
from silo.service.accounts.access import TOKEN_ID_LENGTH, Caller, act_in_any, as_member
from silo.service.accounts.secrets import new_secret
from silo.service.paging import Paging


class NewToken(BaseModel, extra="forbid"):
    name: str


def mint(user: User, name: str, org: str | None) -> tuple[str, Token]:
    secret, hashed = new_secret(user.id)
    id = hashed[:TOKEN_ID_LENGTH]
    return secret, Token(user=user.id, id=id, hash=hashed, name=name, org=org, created_at=now())


def create(caller: Caller, org: str | None, request: NewToken) -> TokenInfo:
    actor = act_in_any(caller, org)
    secret, token = mint(caller.user, checked_name(request.name), actor.org.id if actor else None)
    caller.cloud.table.write(Create(token))
    return _info(token, secret)


def list_tokens(caller: Caller, paging: Paging) -> Page[TokenInfo]:
    page = caller.cloud.table.page(Token, user=caller.user.id, **paging)
    return Page([_info(token) for token in page.items], page.next)


def revoke(caller: Caller, id: str) -> TokenInfo:
    token = caller.cloud.table.get(Token, user=caller.user.id, id=id)
    if token is None:
        raise NotFound(f"You have no token {id!r}. See `silo token list`.")
    caller.cloud.table.write(Delete(token))
    return _info(token)


def identity(caller: Caller) -> Identity:
    actor = as_member(caller, caller.token.org)
    return Identity(caller.user.email, caller.user.operator, actor.org.name if actor else None)


def _info(token: Token, secret: str | None = None) -> TokenInfo:
    return TokenInfo(token.id, token.name, moment(token.created_at), secret)
