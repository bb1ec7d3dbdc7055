"""Sends bytes to a signed URL."""

import time
from collections.abc import Callable

import urllib3

from silo.client.pools import pool_for
from silo.model.errors import Unavailable

ATTEMPTS = 5


def put_signed(sign: Callable[[], str], data: bytes) -> None:
    """`sign` is called for each try, since a URL may have expired."""
    for attempt in range(ATTEMPTS):
        time.sleep(0.05 * (4**attempt - 1))
        url = sign()
        try:
            # Sending runs under the connect timeout, which a slow uplink would outlast.
            status = pool_for(url).request("PUT", url, body=data, timeout=300).status
        except urllib3.exceptions.HTTPError as error:
            problem = f"the connection failed ({type(error).__name__})"
            continue
        if status == 200:
            return
        problem = f"it answered {status}"
    host = urllib3.util.parse_url(url).netloc
    raise Unavailable(f"Cannot send to {host}: {problem}. Run the command again to resume.")
