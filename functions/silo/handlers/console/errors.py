"""The one place where errors become pages."""

from silo.handlers.api.problems import explained
from silo.handlers.console.app import app, visit
from silo.handlers.console.views import Reply, page, redirect
from silo.handlers.console.visit import Forged
from silo.model.errors import NotFound, Unauthorized
from silo.service.accounts.access import Homeless


def unknown_page(error: Exception) -> Reply:
    return page("error", 404, error=NotFound("There is no page at this address."))


def failed(cause: Exception) -> Reply:
    error, event = explained(cause), app.current_event
    if event.http_method == "POST" and not isinstance(error, Forged):
        visit().refusal = error
        return redirect()
    if isinstance(error, Unauthorized):
        return page("sign_in", 200 if event.path == "/" else error.status, code="")
    if isinstance(error, Homeless):
        return redirect("/organisations")
    if error.status >= 500:
        visit().caller = None  # The table may be what failed, and the menu would read it again.
    return page("error", error.status, error=error)
