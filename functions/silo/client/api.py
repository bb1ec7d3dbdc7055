"""Calls to the REST API."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from silo.client.pools import pool_for
from silo.model.base import Page
from silo.model.errors import Invalid, SiloError, Unauthorized, Unavailable, error_for
from silo.store.retry import retried

T = TypeVar("T")
PAUSES = (0.1, 0.3, 0.9)
RUNNING_SECONDS = 70
OUTAGE_SECONDS = 120


class _Problem(msgspec.Struct):
    detail: str
    field: str | None = None


class Api:
    def __init__(self, url: str, token: str, org: str | None = None) -> None:
        self.url, self.token, self.org = url, token.strip(), org
        if not (self.token.isascii() and self.token.isprintable()):
            raise Unauthorized("The token holds a character that none has. Paste it again.")

    def call(
        self, method: str, path: str, kind: type[T], body: object = None, **query: object
    ) -> T:
        """Passing faults are retried, under one idempotency key so that nothing happens twice."""
        given = {k: v for k, v in {"org": self.org, **query}.items() if v is not None}
        try:
            url = f"{self.url}/v1{quote(path)}?{urlencode(given, quote_via=quote)}".rstrip("?")
            data = None if body is None else msgspec.json.encode(body)
        except UnicodeEncodeError as error:
            raise Invalid("A name or value is not valid UTF-8. Type it again.") from error
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        if method == "POST":
            headers["Idempotency-Key"] = os.urandom(16).hex()
        deadline = time.monotonic() + RUNNING_SECONDS
        send = partial(self._send, method, url, headers, data, deadline)
        return retried(lambda: self._decoded(send(), kind), PAUSES)

    def pages(self, path: str, kind: type[T], **query: object) -> Iterator[T]:
        after = None
        while True:
            page = self.call("GET", path, Page[kind], after=after, limit=500, **query)  # type: ignore[valid-type]
            yield from page.items
            if (after := page.next) is None:
                return

    def _send(
        self, method: str, url: str, headers: dict[str, str], data: bytes | None, deadline: float
    ) -> urllib3.BaseHTTPResponse:
        try:
            while True:
                reply = pool_for(url).request(method, url, headers=headers, body=data)
                if not _still_running(reply) or time.monotonic() > deadline:
                    return reply
                time.sleep(0.5)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            raise Unavailable(
                f"Cannot reach {self.url} ({cause}). Check the URL, and that the service is up."
            ) from error

    def _decoded(self, reply: urllib3.BaseHTTPResponse, kind: type[T]) -> T:
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.data, type=kind)
            problem = msgspec.json.decode(reply.data, type=_Problem)
        except msgspec.DecodeError as error:
            strange = Unavailable if error_for(reply.status) is Unavailable else SiloError
            raise strange(
                f"{self.url} did not answer as Silo does (HTTP {reply.status}). Check the URL."
            ) from error
        refusal = Unavailable if _still_running(reply) else error_for(reply.status)
        raise refusal(problem.detail, field=problem.field)


def _still_running(reply: urllib3.BaseHTTPResponse) -> bool:
    """The service is still at work on an earlier try, whose reply will do for this one."""
    return reply.status == 409 and "Retry-After" in reply.headers


def poll(
    first: T,
    refresh: Callable[[T], T],
    ended: Callable[[T], bool],
    far_from_ending: Callable[[T], bool] = lambda state: False,
) -> Iterator[T]:
    """Yields each state until the last. It slows down as the wait grows, and rides out outages."""
    state, started = first, time.monotonic()
    answered = started
    yield state
    while not ended(state):
        time.sleep(_pause(time.monotonic() - started, far_from_ending(state)))
        try:
            state, answered = refresh(state), time.monotonic()
        except Unavailable:
            if time.monotonic() - answered > OUTAGE_SECONDS:
                raise
        yield state


def _pause(waited: float, far_from_ending: bool) -> float:
    """Short beside the wait so far. Until the end is near, four looks a second will do."""
    shortest = min(0.25, 0.05 + waited / 10) if far_from_ending else 0.05
    return min(2.0, max(shortest, waited / 60))
