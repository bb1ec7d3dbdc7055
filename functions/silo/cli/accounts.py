"""`silo login`, `org`, `member` and `token`."""

import os
import shlex
import sys
from dataclasses import replace
from typing import Annotated, Literal

from typer import Argument, Option, prompt

from silo.cli.options import Json, Org, connect
from silo.cli.output import print_json, say, show, show_table, when
from silo.model.errors import Conflict, NotFound
from silo.model.names import tidy


def login(url: str, json: Json = False) -> None:
    """Sign in with an invite or a token, read from a prompt or standard input."""
    from silo.client.accounts import sign_in

    typed = sys.stdin.isatty()
    secret = prompt("Invite or token", hide_input=True, err=True) if typed else sys.stdin.readline()
    identity = sign_in(url, secret)
    say(f"Signed in as {identity.email}" + (f" in {identity.org}." if identity.org else "."))
    warn_if_login_overridden()
    if json:
        print_json(identity)


def warn_if_login_overridden() -> None:
    from silo.client.login import overriding_login

    if names := overriding_login():
        say(f"First unset {' and '.join(names)}, which would be used instead.")


def whoami(json: Json = False) -> None:
    """Show who is signed in."""
    silo = connect()
    me = silo.tokens.identity()
    me = replace(me, org=silo.api.org or me.org)
    fields = {"Email": me.email, "Organisation": me.org, "Service": silo.api.url}
    show(me, fields | {"Operator": "yes" if me.operator else None}, json=json)


def create_org(name: str, json: Json = False) -> None:
    """Create an organisation that you own."""
    org = connect().orgs.create(name)
    show(org, {"Name": org.name, "Id": org.id}, json=json)


def list_orgs(json: Json = False) -> None:
    """List your organisations."""
    show_table(
        connect().orgs.list(),
        {"NAME": lambda o: o.name, "ROLE": lambda o: o.role, "ID": lambda o: o.id},
        json=json,
        empty="You are in no organisation. Run `silo org create NAME`.",
    )


def use_org(name: str, json: Json = False) -> None:
    """Act in this organisation from now on."""
    from silo.client.login import Login, save_login

    # Saving would have no effect, and could replace the only copy of another token.
    if os.environ.get("SILO_TOKEN") or os.environ.get("SILO_ORG"):
        raise Conflict(
            "This shell's SILO_TOKEN or SILO_ORG overrides the saved login. "
            f"Run `export SILO_ORG={shlex.quote(name)}` instead."
        )
    silo = connect()
    org = next((org for org in silo.orgs.list() if tidy(name) in (org.name, org.id)), None)
    if org is None:
        raise NotFound(f"You are in no organisation {name!r}. See `silo org list`.")
    save_login(Login(silo.api.url, silo.api.token, org.name))
    say(f"Now acting in {org.name}.")
    if json:
        print_json(org)


def add_member(
    email: str,
    role: Annotated[Literal["member", "owner"] | None, Option(help="[default: member]")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Add someone, or change their role. Someone new gets an invite."""
    silo = connect(org)
    member = silo.members.add(email, role)
    show(member, {"Email": member.email, "Role": member.role, "Invite": member.invite}, json=json)
    if member.invite:
        say(f"The invite works once, within seven days: `silo login {silo.api.url}`.")


def list_members(org: Org = None, json: Json = False) -> None:
    """List the members."""
    show_table(
        connect(org).members.list(),
        {"EMAIL": lambda m: m.email, "ROLE": lambda m: m.role, "STATE": lambda m: m.state},
        json=json,
        empty="There are no members.",
    )


def remove_member(email: str, org: Org = None, json: Json = False) -> None:
    """End a member's access at once. Their datasets stay."""
    member = connect(org).members.remove(email)
    show(member, {"Removed": member.email}, json=json)


def create_token(name: str, org: Org = None, json: Json = False) -> None:
    """Create an API token. It is shown only now."""
    token = connect(org).tokens.create(name)
    show(token, {"Name": token.name, "Id": token.id, "Token": token.token}, json=json)


def list_tokens(json: Json = False) -> None:
    """List your API tokens."""
    show_table(
        connect().tokens.list(),
        {"ID": lambda t: t.id, "NAME": lambda t: t.name, "CREATED": lambda t: when(t.created_at)},
        json=json,
        empty="You have no tokens.",
    )


def revoke_token(
    id: Annotated[str, Argument(help="From `silo token list`.")], json: Json = False
) -> None:
    """Revoke an API token at once."""
    token = connect().tokens.revoke(id)
    show(token, {"Revoked": token.name}, json=json)
