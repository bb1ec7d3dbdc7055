"""Refuses input that no route could use, before any route sees it."""

from base64 import b64decode
from typing import Any

import msgspec

from silo.model.errors import Invalid

MAX_URL = 8192
MAX_DEPTH = 32


def body_of(event: dict[str, Any]) -> bytes:
    body = event.get("body") or ""
    return b64decode(body) if event.get("isBase64Encoded") else body.encode(errors="surrogatepass")


def check_url(event: dict[str, Any]) -> None:
    if len(event["rawPath"]) + len(event.get("rawQueryString", "")) > MAX_URL:
        raise Invalid(f"The URL is longer than {MAX_URL} characters. Check what was pasted.")
    for name, value in (event.get("queryStringParameters") or {}).items():
        check_value(value, name)


def check_json(body: bytes) -> None:
    try:
        value = msgspec.json.decode(body or b"null")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"The body must be JSON, in UTF-8: {error}.", field="body") from error
    check_value(value, "")


def check_value(value: object, field: str, depth: int = 0) -> None:
    complaint = None
    match value:
        case _ if depth > MAX_DEPTH:
            complaint = f"is nested more than {MAX_DEPTH} deep"
        case str() if "\0" in value:
            complaint = "holds a NUL character"
        case int() | float() if abs(value) >= 1 << 64:
            complaint = "is too large a number"
        case dict() | list():
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                check_value(inner, f"{field}.{key}" if field else str(key), depth + 1)
    if complaint:
        raise Invalid(f"{field or 'body'} {complaint}.", field=field or "body")
