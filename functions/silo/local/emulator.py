"""The process that stands in for AWS: ministack, behind a wrapper that routes and saves.

Its parent writes the API's id to standard input once the stack is deployed. When that pipe
closes, for whatever reason, this process and its Lambdas end.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import hypercorn.asyncio
import hypercorn.config
from ministack import app as ministack
from ministack.services import sqs

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]
API_PROCESSES = 6
"""ministack starts a process for each request that finds the others busy, without limit."""
_TABLE_WRITES = (b".PutItem", b".UpdateItem", b".DeleteItem", b"WriteItem", b"WriteItems")


def save(*services: str) -> None:
    """ministack saves only on a clean stop. This and `make_queues_fair` use its private API."""
    savers = ministack._build_persistence_save_dict()
    ministack.save_all({name: savers[name] for name in services or savers})


def make_queues_fair() -> None:
    """The group with the fewest messages in flight goes first. ministack has no fair queues."""
    collect = sqs._collect_msgs

    def fairly(queue: Message, *how: int) -> Any:
        messages, now = queue["messages"], time.time()
        taken = (m for m in messages if m["receive_count"] and m["visible_at"] > now)
        in_flight = Counter(message.get("group_id") for message in taken)
        messages.sort(key=lambda message: in_flight[message.get("group_id")])
        return collect(queue, *how)

    sqs._collect_msgs = fairly


class Wrapper:
    def __init__(self) -> None:
        self.api_id: str | None = None
        self._unsaved = False
        self._api_slots = asyncio.Semaphore(API_PROCESSES)

    def deployed(self, api_id: str) -> None:
        save()
        self.api_id = api_id

    async def __call__(self, scope: Message, receive: object, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        host = urlsplit("//" + headers.get(b"host", b"").decode("latin-1")).hostname
        if scope["type"] == "lifespan":
            await ministack.app(scope, receive, send)
        elif scope["type"] != "http" or host not in ("127.0.0.1", "localhost"):
            await _refuse(send, 421)
        elif _is_for_aws(scope, headers):
            await self._call_aws(scope, headers, receive, send)
        elif self.api_id is None:
            await _refuse(send, 503)
        else:
            async with self._api_slots:
                await self._call_api(scope, receive, send)

    async def _call_aws(
        self, scope: Message, headers: dict[bytes, bytes], receive: object, send: Send
    ) -> None:
        # The emulator runs any code that it is sent, so no web page may reach it.
        if b"origin" in headers or (b"sec-fetch-site" in headers and scope["method"] != "GET"):
            await _refuse(send, 403)
            return

        async def note_write(message: Message) -> None:
            self._unsaved |= headers.get(b"x-amz-target", b"").endswith(_TABLE_WRITES)
            await send(message)

        await ministack.app(scope, receive, note_write)

    async def _call_api(self, scope: Message, receive: object, send: Send) -> None:
        """Nothing that the API says can be undone by a crash. Queues are left to the sweep."""

        async def save_first(message: Message) -> None:
            if self._unsaved:
                self._unsaved = False
                save("dynamodb")
            await send(message)

        stage = f"/_aws/execute-api/{self.api_id}/$default"
        paths = {"path": stage + scope["path"], "raw_path": stage.encode() + scope["raw_path"]}
        await ministack.app(scope | paths, receive, save_first)


def _is_for_aws(scope: Message, headers: dict[bytes, bytes]) -> bool:
    signed = headers.get(b"authorization", b"").startswith(b"AWS4-")
    return signed or b"X-Amz-Signature=" in scope["query_string"]


async def _refuse(send: Send, status: int) -> None:
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body"})


async def _serve(listener: str) -> None:
    make_queues_fair()
    wrapper: Any = Wrapper()
    loop = asyncio.get_running_loop()

    def obey_parent() -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(wrapper.deployed, line.strip())
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=obey_parent, daemon=True).start()
    config = hypercorn.config.Config()
    config.bind, config.keep_alive_timeout = [f"fd://{listener}"], 75
    await hypercorn.asyncio.serve(wrapper, config)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
