"""Replies: pages, redirects, and what the templates may call."""

import re
import shlex
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from aws_lambda_powertools.event_handler import Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from silo.handlers.api.problems import MAX_DETAIL
from silo.handlers.console.app import app, query, visit
from silo.handlers.console.assets import asset
from silo.model.base import DAY, HOUR, MINUTE
from silo.model.text import plural, printable, size
from silo.service.accounts import orgs

Reply = Response[str]
ORGS_IN_MENU = 12


def page(template: str, status: int = 200, **values: object) -> Reply:
    current = visit()
    if notice := current.cookie("notice"):
        current.set_cookie("notice", "", 0)
    menu = current.caller and orgs.list_orgs(current.caller, {"after": None, "limit": ORGS_IN_MENU})
    body = _templates.get_template(f"{template}.html").render(values, notice=notice, menu=menu)
    return Response(current.refusal.status if current.refusal else status, _HTML, body)


def redirect(to: str | None = None, notice: str = "") -> Reply:
    """By default, to the page that the form was on."""
    if notice:
        visit().announce(notice)
    return Response(303, _HTML, "", headers={"Location": to or visit().back})


def reveal(made: object, path: str) -> Reply:
    """Answers with the page at `path`, showing a new secret. A redirect would have to store it."""
    visit().revealed, visit().back = made, url(path)
    return redirect()


def url(path: str, /, **parameters: object) -> str:
    """Every link names its organisation, so that a tab stays in its own."""
    actor = visit().actor
    named = {"org": actor.org.name if actor else query("org")} | parameters
    given = {name: value for name, value in named.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def here(**changes: object) -> str:
    event = app.current_event
    return url(quote(event.path), **event.query_string_parameters | changes)


def _complaint(field: str) -> str | None:
    refusal = visit().refusal
    if refusal is None or refusal.field != field:
        return None
    visit().explained = True
    return str(refusal)


def _prose(message: object) -> Markup:
    """Messages put commands in backticks."""
    escaped = str(escape(str(message)[:MAX_DETAIL]))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _ago(moment: datetime) -> str:
    seconds = int((datetime.now(UTC) - moment).total_seconds())
    if seconds >= 7 * DAY:
        return f"{moment.day} {moment:%b %Y}"
    for length, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if seconds >= length:
            return f"{plural(seconds // length, unit)} ago"
    return "just now"


_HTML = "text/html; charset=utf-8"
_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    visit=visit, query=query, url=url, here=here, asset=asset, complaint=_complaint
)
_templates.filters.update(
    size=size,
    plural=plural,
    printable=printable,
    prose=_prose,
    ago=_ago,
    shell=shlex.quote,
    number="{:,}".format,
)
_templates.globals["ui"] = _templates.get_template("parts.html").module
