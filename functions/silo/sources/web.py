"""The only way to a user's endpoint: many requests at once, retried, to public addresses only."""

import asyncio
import atexit
import ipaddress
import random
import socket
from collections import deque
from collections.abc import Callable, Container, Coroutine, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from silo.model.errors import Invalid, Unavailable
from silo.sources.base import Reply
from silo.sources.tasks import abandon
from silo.store.chunks import CHUNK_BYTES

T = TypeVar("T")
IN_FLIGHT = 256
BYTES_IN_FLIGHT = 16 << 20
FEWEST_IN_FLIGHT = 8
ERROR_BYTES = 64 << 10
_PASSING = {408, 429, 500, 502, 503, 504}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Web:
    """Redirects are returned, never followed: following one is a new `get`, checked like any."""

    def __init__(self, allow_private: bool) -> None:
        self._allow_private = allow_private
        self._loop = asyncio.new_event_loop()
        self._session = self.run(self._open())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._loop.run_until_complete(work)

    def close(self) -> None:
        self.run(self._session.close())

    def in_order(
        self,
        items: Iterable[T],
        size: Callable[[T], int],
        fetch: Callable[[T], Coroutine[Any, Any, bytes]],
    ) -> Iterator[bytes]:
        """Fetches ahead of the caller, within bounds on requests and on memory."""
        pending: deque[tuple[asyncio.Task[bytes], int]] = deque()
        held = 0

        def oldest() -> bytes:
            nonlocal held
            task, length = pending.popleft()
            held -= length
            # Before a body that takes long to pack, the loop sends the requests that wait.
            if task.done() and length < CHUNK_BYTES:
                return task.result()
            return self._loop.run_until_complete(task)

        try:
            for item in items:
                pending.append((self._loop.create_task(fetch(item)), size(item)))
                held += size(item)
                while len(pending) >= (
                    FEWEST_IN_FLIGHT if held >= BYTES_IN_FLIGHT else 2 * IN_FLIGHT
                ):
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            self.run(abandon([task for task, _ in pending]))

    async def get(
        self,
        url: str,
        headers: Callable[[], Mapping[str, str]],
        limit: int,
        patient: bool = True,
        final: Container[int] = (),
    ) -> Reply:
        """`headers` is called for each try, so that signatures are fresh. Without `patient`, the
        answer comes soon enough for an API request. A body is cut off soon after `limit`.
        Passing faults are tried again, but for the statuses in `final`."""
        target = URL(url, encoded=True)
        if target.scheme != "https" and not self._allow_private:
            raise Invalid(f"{target.origin()} must use HTTPS.", field="endpoint")
        timeout = aiohttp.ClientTimeout(total=None if patient else 5, sock_connect=10, sock_read=30)
        for attempt in range(5 if patient else 2):
            if attempt:
                await asyncio.sleep(random.uniform(0, 0.1 * 3**attempt))
            try:
                async with self._session.get(
                    target, headers=headers(), allow_redirects=False, timeout=timeout
                ) as response:
                    body = await _read(response, limit if response.status < 300 else ERROR_BYTES)
            except aiohttp.ClientConnectorCertificateError as error:
                raise Invalid(
                    f"The certificate of {target.host} is not trusted: {error.certificate_error}",
                    field="endpoint",
                ) from error
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = str(error) or "it timed out"
                continue
            if response.status not in _PASSING or response.status in final:
                return Reply(response.status, response.headers, body)
            problem = f"it answered {response.status}"
        raise Unavailable(f"Cannot read from {target.origin()}: {problem}.", field="endpoint")

    async def _open(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=IN_FLIGHT, socket_factory=self._socket)
        return aiohttp.ClientSession(
            connector=connector,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 20,
        )

    def _socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        # Judging the very address about to be dialled leaves DNS no second answer to give.
        family, kind, protocol, _, (address, *_) = info
        if not (self._allow_private or is_public(str(address))):
            raise Invalid(
                "The endpoint does not resolve to a public address. Give its public name, or "
                "send the files with `silo dataset upload`.",
                field="endpoint",
            )
        return socket.socket(family, kind, protocol)


@cache
def shared_web(allow_private: bool) -> Web:
    """One per process, so that connections outlive an invocation."""
    web = Web(allow_private)
    atexit.register(web.close)
    return web


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    blocks, count = [], 0
    while count <= limit and (block := await response.content.readany()):
        blocks.append(block)
        count += len(block)
    return b"".join(blocks)
