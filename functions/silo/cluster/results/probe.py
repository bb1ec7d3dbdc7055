"""Learns in the background whether the service answers.

Compute nodes often drop packets. There the SDK would wait and retry for most of a minute, and
looking up a name takes no timeout at all.
"""

import threading
import time

from urllib3.exceptions import HTTPError

from silo.client.login import find_login
from silo.client.pools import pool_for
from silo.model.errors import SiloError

TIMEOUT_SECONDS = 10
REPEAT_SECONDS = 60


class Probe:
    """Asks at once, and again until the service answers."""

    def __init__(self, patience: float = TIMEOUT_SECONDS) -> None:
        self._deadline = time.monotonic() + patience
        self._has_asked, self._answered = threading.Event(), False
        threading.Thread(target=self._keep_asking, daemon=True).start()

    def is_reachable(self) -> bool:
        """Whether it has answered. Only a probe younger than its `patience` may keep us waiting."""
        self._has_asked.wait(self._deadline - time.monotonic())
        return self._answered

    def _keep_asking(self) -> None:
        while not _ask():
            self._has_asked.set()
            time.sleep(REPEAT_SECONDS)
        self._answered = True
        self._has_asked.set()


def _ask() -> bool:
    try:
        url = find_login().url
        pool_for(url).request("GET", f"{url}/v1/", timeout=TIMEOUT_SECONDS)
    except (SiloError, HTTPError, OSError):
        return False
    return True
