"""One request from a browser: its cookies, its form, and who is behind it."""

import hmac
import re
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, quote, unquote

from silo.handlers.api.screen import body_of
from silo.handlers.runtime import cloud
from silo.model.base import MINUTE
from silo.model.errors import Forbidden, SiloError
from silo.service.accounts import sessions
from silo.service.accounts.access import Actor, Caller

_LOCAL_URL = re.compile(r"/(?![/\\])[!-~]{0,8000}")


class Forged(Forbidden):
    """The form did not come from one of this session's pages."""


class Visit:
    def __init__(self, event: dict[str, Any]) -> None:
        self._event = event
        self.headers: dict[str, str] = event["headers"]
        self.new_cookies: list[str] = []
        self.actor: Actor | None = None
        self.refusal: SiloError | None = None
        """Why the form was refused."""
        self.revealed: object = None
        """What the form made, with a secret that is shown only now."""
        self.explained = False
        """Whether the refusal has been shown beside its field."""

    @cached_property
    def secure(self) -> bool:
        return not cloud().settings.local or self.headers.get("x-forwarded-proto") == "https"

    @property
    def origin(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.headers.get('host', '')}"

    @property
    def from_elsewhere(self) -> bool:
        """Whether the browser says that another site began this request."""
        if site := self.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        return self.headers.get("origin", self.origin) != self.origin

    @cached_property
    def form(self) -> dict[str, list[str]]:
        return parse_qs(body_of(self._event).decode(errors="replace"))

    def typed(self, name: str) -> str:
        return self.form.get(name, [""])[0]

    @cached_property
    def back(self) -> str:
        """The page that the form was on. It is never another site's."""
        return url if _LOCAL_URL.fullmatch(url := self.typed("back")) else "/"

    @cached_property
    def session(self) -> str:
        return self.cookie("session")

    @cached_property
    def caller(self) -> Caller | None:
        return sessions.resume(cloud(), self.session)

    @property
    def csrf(self) -> str:
        return hmac.new(self.session.encode(errors="replace"), b"csrf", "sha256").hexdigest()

    def check_form(self) -> None:
        matches = hmac.compare_digest(self.typed("csrf").encode(), self.csrf.encode())
        if self.from_elsewhere or (self.caller and not matches):
            raise Forged("That form is out of date, or came from another site. Reload the page.")

    def sign_in(self, session: str) -> None:
        self.set_cookie("session", session, sessions.SESSION_LIFE if session else 0)
        self.session, self.caller = session, sessions.resume(cloud(), session)

    def announce(self, notice: str) -> None:
        """Leaves a line for the next page to show."""
        self.set_cookie("notice", notice[:300], MINUTE)

    def cookie(self, name: str) -> str:
        # API Gateway moves cookies into a list of their own. Local mode leaves them in the header.
        for pair in self._event.get("cookies") or self.headers.get("cookie", "").split(";"):
            key, _, value = pair.strip().partition("=")
            if key == self._cookie_name(name):
                return unquote(value)
        return ""

    def set_cookie(self, name: str, value: str, seconds: int) -> None:
        self.new_cookies.append(
            f"{self._cookie_name(name)}={quote(value)}; Max-Age={seconds}; Path=/; HttpOnly; "
            f"SameSite=Lax{'; Secure' if self.secure else ''}"
        )

    def _cookie_name(self, name: str) -> str:
        # Cookies ignore ports, and two local stacks must not sign each other out.
        port = re.search(r":([0-9]{1,5})$", self.headers.get("host", ""))
        return f"{'__Host-' if self.secure else ''}silo-{name}{f'-{port[1]}' if port else ''}"
