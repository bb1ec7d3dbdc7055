"""Sends bytes to a signed URL."""

from collections.abc import Callable

import urllib3

from silo.client.pools import pool_for
from silo.model.errors import Unavailable
from silo.store.retry import retried

PAUSES = (0.2, 0.8, 3.2, 12.8)


def put_signed(sign: Callable[[], str], data: bytes) -> None:
    """`sign` is called for each try, since a URL may have expired."""
    retried(lambda: _put(sign(), data), PAUSES)


def _put(url: str, data: bytes) -> None:
    try:
        # Sending runs under the connect timeout, which a slow uplink would outlast.
        status = pool_for(url).request("PUT", url, body=data, timeout=300).status
        problem = None if status == 200 else f"it answered {status}"
    except urllib3.exceptions.HTTPError as error:
        problem = f"the connection failed ({type(error).__name__})"
    if problem:
        host = urllib3.util.parse_url(url).netloc
        raise Unavailable(f"Cannot send to {host}: {problem}. Run the command again to resume.")
