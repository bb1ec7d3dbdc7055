"""The process that stands in for AWS: ministack, behind a wrapper that routes and saves.

Its parent writes the API's id to standard input once the stack is deployed. When that pipe
closes, for whatever reason, this process and its Lambdas end.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hypercorn.asyncio
import hypercorn.config
from ministack import app as ministack

from silo.local import tuning
from silo.local.journal import Journal

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]
API_PROCESSES = 6
"""ministack starts a process for each request that finds the others busy, without limit."""


class Wrapper:
    def __init__(self) -> None:
        self.api_id: str | None = None
        self._api_slots = asyncio.Semaphore(API_PROCESSES)

    def deployed(self, api_id: str) -> None:
        ministack.save_all(ministack._build_persistence_save_dict())
        self.api_id = api_id
        threading.Thread(target=tuning.warm_functions, daemon=True).start()

    @cached_property
    def _journal(self) -> Journal:
        """Opened by the first request, when ministack has loaded what it saved."""
        return Journal(Path(os.environ["STATE_DIR"], "journal.sqlite"))

    async def __call__(self, scope: Message, receive: object, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        host = urlsplit("//" + headers.get(b"host", b"").decode("latin-1")).hostname
        if scope["type"] == "lifespan":
            await ministack.app(scope, receive, send)
        elif scope["type"] != "http" or host not in ("127.0.0.1", "localhost"):
            await _refuse(send, 421)
        elif is_for_aws(scope) and _is_from_a_page(scope["method"], headers):
            await _refuse(send, 403)  # The emulator runs any code that it is sent.
        elif is_for_aws(scope):
            await self._call_aws(scope, receive, send)
        elif self.api_id is None:
            await _refuse(send, 503)
        else:
            async with self._api_slots:
                await ministack.app(for_api(scope, self.api_id), receive, send)

    async def _call_aws(self, scope: Message, receive: object, send: Send) -> None:
        journal = self._journal

        async def save_first(message: Message) -> None:
            """No crash undoes what the table has answered. Queues are left to the sweep."""
            journal.commit()
            await send(message)

        await ministack.app(scope, receive, save_first)


def for_api(scope: Message, api_id: str) -> Message:
    """The request, moved to the path at which ministack serves that API."""
    stage = f"/_aws/execute-api/{api_id}/$default"
    return scope | {"path": stage + scope["path"], "raw_path": stage.encode() + scope["raw_path"]}


def is_for_aws(scope: Message) -> bool:
    signed = dict(scope["headers"]).get(b"authorization", b"").startswith(b"AWS4-")
    return signed or b"X-Amz-Signature=" in scope["query_string"]


def _is_from_a_page(method: str, headers: dict[bytes, bytes]) -> bool:
    return b"origin" in headers or (b"sec-fetch-site" in headers and method != "GET")


async def _refuse(send: Send, status: int) -> None:
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body"})


async def serve(app: Any, listener: str, on_line: Callable[[str], None]) -> None:
    """Serves on that file descriptor until standard input closes."""
    loop = asyncio.get_running_loop()

    def obey_parent() -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(on_line, line.strip())
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=obey_parent, daemon=True).start()
    config = hypercorn.config.Config()
    config.bind, config.keep_alive_timeout = [f"fd://{listener}"], 75
    await hypercorn.asyncio.serve(app, config)


if __name__ == "__main__":
    tuning.apply()
    wrapper = Wrapper()
    asyncio.run(serve(wrapper, sys.argv[1], on_line=wrapper.deployed))
