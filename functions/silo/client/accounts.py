"""Organisations, members, tokens and activity."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from silo.client.api import Api
from silo.client.login import Login, full_url, save_login, saved_login
from silo.model.accounts import (
    ActivityInfo,
    ConsoleLink,
    Identity,
    Limits,
    MemberInfo,
    OrgInfo,
    Role,
    TokenInfo,
)
from silo.model.sources import Trust


def sign_in(url: str, secret: str) -> Identity:
    """Takes an invite or a token, and saves the login for later commands."""
    url, secret = full_url(url), secret.strip()
    if secret.startswith("silo_invite_"):
        saved = saved_login()
        api = Api(url, saved.token if saved and saved.url == url else "")
        request = {"invite": secret, "retry_secret": os.urandom(24).hex()}
        identity = api.call("POST", "/login", Identity, request)
    else:
        identity = replace(Api(url, secret).call("GET", "/me", Identity), token=secret)
    save_login(Login(url, identity.token or "", identity.org))
    return identity


@dataclass(frozen=True)
class Orgs:
    _api: Api

    def create(self, name: str) -> OrgInfo:
        return self._api.call("POST", "/orgs", OrgInfo, {"name": name})

    def list(self) -> Iterator[OrgInfo]:
        return self._api.pages("/orgs", OrgInfo)

    def trust(self) -> Trust:
        """What a role must trust before the organisation can import through it."""
        return self._api.call("GET", "/imports/trust", Trust)

    def limits(self) -> Limits:
        return self._api.call("GET", "/limits", Limits)

    def set_quota(self, quota: int | str | None) -> Limits:
        """For operators. Takes bytes, a size such as "2 TB", or None for the default."""
        return self._api.call("PUT", "/limits/quota", Limits, {"quota": quota})

    def allow_role(self, role_arn: str, allowed: bool = True) -> Limits:
        """For operators: lets the organisation use a role in the deployment's own account."""
        request = {"role_arn": role_arn, "allowed": allowed}
        return self._api.call("PUT", "/limits/role", Limits, request)


@dataclass(frozen=True)
class Members:
    _api: Api

    def add(self, email: str, role: Role | None = None) -> MemberInfo:
        """For someone new, the reply holds an invite that works once, within seven days."""
        return self._api.call("POST", "/members", MemberInfo, {"email": email, "role": role})

    def list(self) -> Iterator[MemberInfo]:
        return self._api.pages("/members", MemberInfo)

    def remove(self, email: str) -> MemberInfo:
        return self._api.call("DELETE", "/members", MemberInfo, email=email)


@dataclass(frozen=True)
class Tokens:
    _api: Api

    def identity(self) -> Identity:
        return self._api.call("GET", "/me", Identity)

    def console_link(self) -> str:
        """A URL that signs one browser in to the console, within 15 minutes."""
        link = self._api.call("POST", "/console/links", ConsoleLink)
        return self._api.url + link.path + (f"&org={quote(self._api.org)}" if self._api.org else "")

    def create(self, name: str) -> TokenInfo:
        return self._api.call("POST", "/tokens", TokenInfo, {"name": name})

    def list(self) -> Iterator[TokenInfo]:
        return self._api.pages("/tokens", TokenInfo)

    def revoke(self, id: str) -> TokenInfo:
        return self._api.call("DELETE", f"/tokens/{id}", TokenInfo)


@dataclass(frozen=True)
class Activity:
    _api: Api

    def list(self) -> Iterator[ActivityInfo]:
        """Newest first. Pages are fetched as they are needed."""
        return self._api.pages("/activity", ActivityInfo)
