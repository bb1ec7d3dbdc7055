"""Where ministack is slower than AWS, or unlike it. All of this uses its private API."""

import logging
import time
from collections import Counter
from functools import lru_cache, partialmethod
from typing import Any

from ministack.core import lambda_runtime
from ministack.services import dynamodb, lambda_svc, sqs

WARM = {"api": 2, "plan": 1, "copy": 2, "dispatch": 1}
"""The processes that an import needs, by handler."""
_collect_messages = sqs._collect_msgs


def apply() -> None:
    sqs._collect_msgs = _collect_fairly
    # ministack pauses 50 ms before a queued step, and waits up to 50 ms for its log afterwards.
    lambda_svc._ESM_IDLE_WAKE_GAP_SECONDS = 0
    lambda_runtime.Worker._drain_stderr_bounded = partialmethod(
        lambda_runtime.Worker._drain_stderr_bounded, first_line_wait=0.005, idle_confirm=0.001
    )
    lambda_runtime._LOCAL_WORKER_TTL = 3600
    # A query parses its condition again for each item of the partition.
    tokens = lru_cache(1000)(dynamodb._tokenize)
    dynamodb._tokenize = lambda expression: list(tokens(expression))
    dynamodb._condition_syntax_error = lru_cache(1000)(dynamodb._condition_syntax_error)
    # It would keep every function's log in memory, and print only the workers'.
    lambda_svc._emit_lambda_logs = _print_log
    lambda_svc.logger.setLevel(logging.ERROR)


def warm_functions() -> None:
    """Starts processes ahead of the first import, which would wait for each in turn."""
    functions = {f["config"]["Handler"]: f for f in lambda_svc._functions.all_values()}
    for name, count in WARM.items():
        function = functions[f"silo.handlers.{name}.handler"]
        config, code = function["config"], function["code_zip"]
        workers = [
            lambda_runtime.acquire_worker(config["FunctionName"], config, code)[0]
            for _ in range(count)
        ]
        for worker in workers:  # A call that comes meanwhile waits for one, and adds no other.
            lambda_runtime.release_worker(worker)
        for worker in workers:
            lambda_runtime.ensure_spawned(worker)


def _collect_fairly(queue: dict[str, Any], *how: int) -> Any:
    """As in SQS's fair queues, the group with the fewest messages in flight goes first."""
    messages, now = queue["messages"], time.time()
    taken = (m for m in messages if m["receive_count"] and m["visible_at"] > now)
    in_flight = Counter(message.get("group_id") for message in taken)
    messages.sort(key=lambda message: in_flight[message.get("group_id")])
    return _collect_messages(queue, *how)


def _print_log(function: object, request: str, log: str, *how: object, **source: object) -> None:
    if log:
        print(log, flush=True)
