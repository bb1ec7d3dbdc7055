"""Keeps a root in step with what the service wants. It only ever calls out."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from silo.cluster.keeper import Keeper
from silo.model.clusters import CacheInfo
from silo.model.errors import SiloError, Unavailable
from silo.model.text import printable, size

FILLS = 2
RETRY_SECONDS = 5
log = logging.getLogger("silo.agent")


class _Stopping(Exception):
    """Leaves a fill where it is, to be resumed."""


def run_agent(keeper: Keeper, stop: threading.Event) -> None:
    """Runs until `stop` is set or the token is refused."""
    busy: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(FILLS) as pool:
        try:
            while not stop.is_set():
                # Taken before the heartbeat, whose reply may predate a fill that ends meanwhile.
                busy = {id: work for id, work in busy.items() if not work.done()}
                try:
                    orders = keeper.check_in()
                except Unavailable as error:
                    log.warning("%s", error)
                    stop.wait(RETRY_SECONDS)
                    continue
                for cache in orders.wanted:
                    if cache.version_id not in busy and not _settled(keeper, cache):
                        busy[cache.version_id] = pool.submit(_provide, keeper, cache, stop)
                stop.wait(orders.next_in)
        finally:
            stop.set()


def _settled(keeper: Keeper, cache: CacheInfo) -> bool:
    return cache.state == "available" and bool(keeper.root.get(cache.dataset, cache.version))


def _provide(keeper: Keeper, cache: CacheInfo, stop: threading.Event) -> None:
    def watch(state: str, done: int) -> None:
        if stop.is_set():
            raise _Stopping

    label = printable(cache.label)
    log.info("%s: downloading", label)
    try:
        pulled = keeper.provide(cache, watch)
    except _Stopping:
        return
    except (SiloError, OSError) as error:
        log.error("%s: %s", label, printable(str(error)))
    except Exception:
        log.exception("%s: unexpected error", label)
    else:
        log.info("%s: available, %s fetched", label, size(pulled.bytes_fetched))
