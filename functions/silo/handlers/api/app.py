"""The resolver, and the one place where errors become replies."""

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError

from silo.handlers.api import routes
from silo.handlers.api.problems import explained, problem
from silo.model.errors import Invalid, NotFound, SiloError

app = APIGatewayHttpResolver(enable_validation=True)


class WrongMethod(SiloError):
    status = 405


@app.not_found
def unknown_route(error: Exception) -> Response[str]:
    path = app.current_event.path
    allowed = ", ".join(sorted({r.method for r in routes.all_routes(app) if r.rule.match(path)}))
    if allowed:
        return problem(WrongMethod(f"This route takes only {allowed}."), Allow=allowed)
    return problem(NotFound("There is no such route. /v1/openapi.json lists them."))


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def failed(error: Exception) -> Response[str]:
    if isinstance(error, RequestValidationError) and error.errors()[0]["loc"][0] != "response":
        try:
            routes.authenticate(routes.current_route(app))  # Who is asking matters first.
        except Exception as refusal:
            return problem(explained(refusal))
        # Only the place and the complaint are repeated: the input may hold a secret.
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "body"
        return problem(Invalid(f"{field}: {first.get('msg', first['type'])}.", field=field))
    return problem(explained(error))
