"""The console's sessions and one-time links. A browser never holds a token."""

from pydantic import SecretStr

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Delete
from silo.model.accounts import ConsoleLink, Pass, Token, User
from silo.model.base import DAY, MINUTE, moment, now
from silo.model.errors import Unauthorized
from silo.service.accounts import members
from silo.service.accounts.access import Caller, identify
from silo.service.accounts.secrets import hash_of, new_secret, owner_of

LINK_LIFE = 15 * MINUTE
SESSION_LIFE = 14 * DAY


def link(caller: Caller) -> ConsoleLink:
    code = _issue(caller, "link", LINK_LIFE)
    return ConsoleLink(f"/enter?code={code}", moment(now() + LINK_LIFE))


def begin(cloud: Cloud, secret: str, present: Caller | None) -> tuple[str, str | None]:
    """Trades a token, an invite or a link's code for a session. A new account gets a token too."""
    secret, token = secret.strip(), None
    if secret.startswith("silo_link_"):
        found = cloud.table.get(Pass, hash=hash_of(secret), kind="link")
        spent = found and cloud.table.write(Delete(found, when={"hash": found.hash}))
        caller = _holder(cloud, found if spent else None)
        if caller is None:
            raise Unauthorized("The link is used or expired. Run `silo console` for a new one.")
    elif secret.startswith("silo_invite_"):
        token = members.accept(cloud, members.Acceptance(invite=SecretStr(secret)), present).token
        caller = _user(cloud, token or "")
    else:
        caller = _user(cloud, secret)
    return _issue(caller, "session", SESSION_LIFE), token


def resume(cloud: Cloud, session: str) -> Caller | None:
    if not session:
        return None
    return _holder(cloud, cloud.table.get(Pass, hash=hash_of(session), kind="session"))


def end(caller: Caller, session: str) -> None:
    caller.cloud.table.write(Delete(_pass(caller, "session", hash_of(session))))


def _user(cloud: Cloud, token: str) -> Caller:
    if owner_of(token).startswith("cl-"):
        raise Unauthorized("That is a cluster's token. Use your own, or an invite.")
    try:
        caller = identify(cloud, token)
    except Unauthorized as error:
        raise Unauthorized("That token is wrong or revoked. Check what was pasted.") from error
    assert isinstance(caller, Caller)
    return caller


def _issue(caller: Caller, kind: str, life: int) -> str:
    secret, hashed = new_secret(kind)
    caller.cloud.table.write(Create(_pass(caller, kind, hashed, now() + life)))
    return secret


def _pass(caller: Caller, kind: str, hashed: str, expires: int | None = None) -> Pass:
    return Pass(hash=hashed, kind=kind, user=caller.user.id, token=caller.token.id, expires=expires)


def _holder(cloud: Cloud, held: Pass | None) -> Caller | None:
    token = held and cloud.table.get(Token, user=held.user, id=held.token)
    user = token and cloud.table.get(User, id=token.user)
    return Caller(cloud, user, token) if token and user else None
