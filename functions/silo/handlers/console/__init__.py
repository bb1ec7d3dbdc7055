"""The web console.

A GET shows a page, and a POST does one thing and redirects. A POST that is refused, or that has a
secret to show once, is answered with the page that its form was on.
"""

from typing import Any
from urllib.parse import parse_qsl

from aws_lambda_powertools.utilities.typing import LambdaContext

from silo.handlers.console import assets, errors, pages
from silo.handlers.console.app import app, guard
from silo.handlers.console.visit import Visit

app.use([guard])
app.not_found(errors.unknown_page)
app.exception_handler(Exception)(errors.failed)
for router in (assets.router, *pages.ROUTERS):
    app.include_router(router)

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def respond(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    # A HEAD, as link checkers send, must not spend a one-time link.
    if event["requestContext"]["http"]["method"] == "HEAD" and event["rawPath"] != "/enter":
        event = _getting(f"{event['rawPath']}?{event.get('rawQueryString', '')}", event)
    visit = Visit(event)
    app.context["visit"] = visit
    reply = app.resolve(event, context)
    if visit.refusal or visit.revealed:
        app.context["visit"] = visit
        reply = app.resolve(_getting(visit.back, event), context)
        if visit.refusal and "Location" in reply["headers"]:
            visit.announce(str(visit.refusal))
    https = {"Strict-Transport-Security": "max-age=31536000"} if visit.secure else {}
    return reply | {"headers": HEADERS | https | reply["headers"], "cookies": visit.new_cookies}


def _getting(url: str, event: dict[str, Any]) -> dict[str, Any]:
    (path, _, query), context = url.partition("?"), event["requestContext"]
    return event | {
        "rawPath": path,
        "rawQueryString": query,
        "queryStringParameters": dict(parse_qsl(query)),
        "requestContext": context | {"http": context["http"] | {"method": "GET"}},
    }
