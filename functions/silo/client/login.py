"""The saved login."""

import os
from pathlib import Path

import msgspec

from silo.model.errors import SiloError, Unauthorized


class Login(msgspec.Struct, frozen=True):
    url: str
    token: str
    org: str | None = None


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "silo", "login.json")


def saved_login() -> Login | None:
    try:
        return msgspec.json.decode(login_file().read_bytes(), type=Login)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise SiloError(f"{login_file()} is damaged. Delete it and run `silo login`.") from error


def save_login(login: Login) -> None:
    from silo.store.disk import write_atomically  # Slow to import, and offline commands only read.

    login_file().parent.mkdir(parents=True, exist_ok=True)
    write_atomically(login_file(), msgspec.json.encode(login), 0o600)


def overriding_login() -> list[str]:
    """The variables that are set, and say something other than the saved login."""
    saved, found = saved_login(), os.environ.get
    differing = {
        "SILO_URL": saved and full_url(found("SILO_URL", "")) != saved.url,
        "SILO_TOKEN": saved and found("SILO_TOKEN") != saved.token,
        "SILO_ORG": saved and found("SILO_ORG") != saved.org,
    }
    return [name for name, differs in differing.items() if differs and found(name)]


def full_url(url: str) -> str:
    url = url.strip().rstrip("/")
    return url if "://" in url else f"https://{url}"


def find_login(url: str | None = None, token: str | None = None, org: str | None = None) -> Login:
    url = url or os.environ.get("SILO_URL")
    token = token or os.environ.get("SILO_TOKEN")
    org = org or os.environ.get("SILO_ORG")
    saved = None if url and token else saved_login()
    # A saved token goes only to the service that it came from.
    if saved and (not url or full_url(url) == saved.url):
        return Login(saved.url, token or saved.token, org or (None if token else saved.org))
    if not (url and token):
        raise Unauthorized(
            "You are not signed in. Run `silo login URL`, or set SILO_URL and SILO_TOKEN."
        )
    return Login(full_url(url), token, org)
