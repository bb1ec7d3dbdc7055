"""The style sheet, the script and the icon."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.model.errors import NotFound

TYPES = {"console.css": "text/css", "console.js": "text/javascript", "silo.svg": "image/svg+xml"}

router = Router()


@router.get("/static/<name>", summary="A static file")
def static_file(name: str) -> Response[str]:
    if name not in TYPES:
        raise NotFound("There is no such file.")
    forever = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(200, f"{TYPES[name]}; charset=utf-8", _text(name), headers=forever)


@cache
def asset(name: str) -> str:
    """A URL that changes when the file does."""
    return f"/static/{name}?v={sha256(_text(name).encode()).hexdigest()[:12]}"


@cache
def _text(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")
