"""Keeps a root in step with what the service wants. It only ever calls out."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from silo.cluster.cache.keeper import Keeper
from silo.model.clusters import CacheInfo, Orders
from silo.model.errors import SiloError, Unauthorized, Unavailable
from silo.model.text import plural, printable, size

FILLS = 2
RETRY_SECONDS = 5
log = logging.getLogger("silo.agent")


class _Stopping(Exception):
    """Leaves a fill where it is, to be resumed."""


def run_agent(keeper: Keeper, stop: threading.Event) -> None:
    """Runs until `stop` is set or the token is refused."""
    try:
        _serve(keeper, stop)
    except Unauthorized:
        _leave(keeper, stop)
        raise


def _serve(keeper: Keeper, stop: threading.Event) -> None:
    busy: dict[str, Future[None]] = {}
    ending = threading.Event()
    with ThreadPoolExecutor(FILLS) as fills, ThreadPoolExecutor(1) as chores:
        try:
            while not stop.is_set():
                # Taken before the heartbeat, whose reply may predate a fill that ends meanwhile.
                busy = {id: work for id, work in busy.items() if not work.done()}
                try:
                    orders = keeper.check_in(as_agent=True)
                except (Unavailable, OSError) as error:
                    log.warning("%s", error)
                    stop.wait(RETRY_SECONDS)
                    continue
                if "tidy" not in busy:
                    busy["tidy"] = chores.submit(_tidy, keeper, orders)
                for cache in orders.wanted:
                    if cache.version_id not in busy and not _settled(keeper, cache):
                        busy[cache.version_id] = fills.submit(_provide, keeper, cache, ending)
                stop.wait(orders.next_in)
        finally:
            ending.set()
            fills.shutdown(cancel_futures=True)


def _leave(keeper: Keeper, stop: threading.Event) -> None:
    """A token that is merely wrong or replaced is refused here too, and deletes nothing."""
    with suppress(Unauthorized):
        withdrawn = keeper.service.last_orders()
        log.warning("The token is revoked. Deleting %s.", plural(len(withdrawn), "cache"))
        keeper.refuse(withdrawn)
        while (withdrawn := keeper.delete(withdrawn)) and not stop.wait(RETRY_SECONDS):
            log.info("Waiting for the jobs on %s to end.", plural(len(withdrawn), "cache"))


def _tidy(keeper: Keeper, orders: Orders) -> None:
    with _logged("Making room"):
        keeper.delete(orders.withdrawn)
        cluster = orders.cluster
        budgets = (cluster.bytes_used, cluster.max_bytes), (cluster.inodes_used, cluster.max_inodes)
        if any(most and (used or 0) > most for used, most in budgets):
            for victim in keeper.room().trim().victims:
                log.info("%s: evicted, %s freed", printable(victim.name), size(victim.bytes))


def _settled(keeper: Keeper, cache: CacheInfo) -> bool:
    return cache.state == "available" and bool(keeper.root.get(cache.dataset, cache.version))


def _provide(keeper: Keeper, cache: CacheInfo, ending: threading.Event) -> None:
    def watch(state: str, done: int) -> None:
        if ending.is_set():
            raise _Stopping

    label = printable(cache.label)
    log.info("%s: downloading", label)
    with _logged(label), suppress(_Stopping):
        pulled = keeper.provide(cache, watch)
        log.info("%s: available, %s fetched", label, size(pulled.bytes_fetched))


@contextmanager
def _logged(what: str) -> Iterator[None]:
    try:
        yield
    except (SiloError, OSError) as error:
        log.error("%s: %s", what, printable(str(error)))
    except Exception:
        log.exception("%s: unexpected error", what)
