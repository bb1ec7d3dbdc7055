"""Spreads work over this machine's processors. Forked workers inherit the compiled tokenizer."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

import tokenizers

from silo.model.errors import SiloError
from silo.store.flow import ahead

T = TypeVar("T")
R = TypeVar("R")

_inherited: Callable[[Any], Any]


@contextmanager
def forked_map(do: Callable[[T], R], tasks: Sequence[T], processes: int) -> Iterator[Iterator[R]]:
    """Results in the order of the tasks. `processes` of 0 means one for each core."""
    cores = processes or _cores()
    count = min(cores, len(tasks))
    tokenizers.set_max_threads(cores if count == 1 else 1)
    if count == 1:
        yield map(do, tasks)
        return
    gc.freeze()  # Or each worker's collector would touch, and so copy, all that it inherits.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (do,))
    others = set(multiprocessing.active_children())
    try:
        yield ahead(pool, _do, tasks, 8 * count)
    except BrokenProcessPool as error:
        raise SiloError(
            "A worker was killed, perhaps for memory. Lower `processes`, and add --resume."
        ) from error
    finally:
        # A unit can take minutes, and nobody wants what is still running now.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start(do: Callable[[Any], Any]) -> None:
    global _inherited
    _inherited = do
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(task: Any) -> Any:
    return _inherited(task)
