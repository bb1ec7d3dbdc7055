"""Errors that people see. Each message names the cause and the next step."""

from collections.abc import Iterator
from contextlib import contextmanager


class SiloError(Exception):
    """`status` is the API's answer; `field` is the input at fault, where there is one."""

    status = 500

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Unauthorized(SiloError):
    """The token is missing, wrong or revoked."""

    status = 401


class Forbidden(SiloError):
    """The caller's role does not allow this."""

    status = 403


class NotFound(SiloError):
    """It does not exist, or the caller may not know that it does."""

    status = 404


class Conflict(SiloError):
    """The present state does not allow this."""

    status = 409


class Invalid(SiloError):
    """The input is wrong, and trying again will not help."""

    status = 422


class Damaged(SiloError):
    """Stored bytes do not match their hash or format."""


class Unavailable(SiloError):
    """A passing fault: the same call may work after `wait` seconds."""

    status = 503

    def __init__(self, message: str, *, field: str | None = None, wait: int | None = None) -> None:
        super().__init__(message, field=field)
        self.wait = wait


def error_for(status: int) -> type[SiloError]:
    for kind in (Unauthorized, Forbidden, NotFound, Conflict, Invalid):
        if kind.status == status:
            return kind
    return Unavailable if status == 429 or status >= 500 else SiloError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps imports that the plain install cannot satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SiloError(
            f"This needs the '{extra}' extra ({error.name} is missing). "
            f"In a clone of Silo, run: pip install '.[{extra}]'"
        ) from error
