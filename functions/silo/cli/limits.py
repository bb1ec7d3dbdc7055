"""`silo org quota`, `allow-role` and `trust-policy`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from silo.cli.options import Json, Org, connect
from silo.cli.output import print_json, show
from silo.model.text import size

if TYPE_CHECKING:
    from silo.model.accounts import Limits


def quota(
    amount: Annotated[
        str | None, Argument(metavar="[SIZE]", help="Such as 2TB, or `default`. For operators.")
    ] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Show or set the most that one version may hold. An operator can name any organisation."""
    orgs = connect(org).orgs
    if amount is None:
        _show(orgs.limits(), json)
    else:
        _show(orgs.set_quota(None if amount.lower() == "default" else amount), json)


def allow_role(
    role_arn: str,
    revoke: Annotated[bool, Option("--revoke", help="Take the allowance back.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Let an organisation import through a role in the deployment's account. For operators."""
    _show(connect(org).orgs.allow_role(role_arn, allowed=not revoke), json)


def trust_policy(org: Org = None, json: Json = False) -> None:
    """Print the trust policy for a role that this organisation may import through."""
    trust = connect(org).orgs.trust()
    print_json(trust if json else trust.policy)


def _show(limits: "Limits", json: bool) -> None:
    fields = {
        "Organisation": limits.org,
        "Quota": f"{size(limits.quota_bytes)} for one version",
        "Allowed roles": " ".join(limits.allowed_roles),
    }
    show(limits, fields, json=json)
