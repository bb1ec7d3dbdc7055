"""What Silo costs: requests counted on the emulator, at list prices.

    python -m tests.benchmarks.costs

The emulator's timings mean nothing, so Lambda's seconds are the estimates below. Each item of the
table counts as one unit, and twice that in a transaction.
"""

import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from silo.client import Silo
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.local.deploy import deploy
from tests.infra.account import emulated_account
from tests.support.fake_store import FakeStore
from tests.support.programs import until
from tests.support.service import resources
from tests.support.trees import MIB, noise

# US dollars in us-east-1, before free tiers. docs/operations.md says where they come from.
PRICES = {
    "S3 writes and lists": 5 / 1e6,
    "S3 reads": 0.4 / 1e6,
    "table writes": 0.625 / 1e6,
    "table reads": 0.125 / 1e6,
    "SQS requests": 0.4 / 1e6,
    "events": 1 / 1e6,
    "KMS calls": 3 / 1e6,
    "API requests": 1 / 1e6,
    "invocations": 0.2 / 1e6,
    "GB-seconds": 0.0000133334,
    "kB of logs": 0.5 / 1e6,
    "keys": 1,
    "alarms": 0.1,
}
LINES = {
    "s3:GetObject": "S3 reads",
    "s3": "S3 writes and lists",
    "dynamodb:GetItem": "table reads",
    "dynamodb:BatchGetItem": "table reads",
    "dynamodb:Query": "table reads",
    "dynamodb": "table writes",
    "sqs": "SQS requests",
    "events": "events",
    "kms": "KMS calls",
}
MONTH = 30 * 86400
GB_OF_MEMORY = 1769 / 1024
SECONDS_PER_INVOCATION, SECONDS_PER_FILE, BYTES_PER_SECOND = 0.1, 0.001, 75e6
POLLERS, POLL_SECONDS = 5, 20


@contextmanager
def counted(account, group):
    def log():
        pages = account.client("logs").get_paginator("filter_log_events")
        return [e["message"] for page in pages.paginate(logGroupName=group) for e in page["events"]]

    used, decided, logged = Counter(), len(account.decisions()), Counter(log())
    yield used
    time.sleep(3)  # For the events that follow an ending.
    for decision in account.decisions()[decided:]:
        action = decision["action"]
        if "assumed-role/Silo-" in decision["principal"]:
            used[LINES.get(action) or LINES[action.partition(":")[0]]] += (
                1 + decision["transaction"]
            )
    for line in (Counter(log()) - logged).elements():
        used["kB of logs"] += len(line) / 1000
        used["invocations"] += line.startswith("REPORT")
        used["API requests"] += '"message":"Request"' in line
        used["SQS requests"] += 2 * ('"message":"Done"' in line)  # Lambda receives and deletes.
    used["GB-seconds"] += used["invocations"] * SECONDS_PER_INVOCATION * GB_OF_MEMORY


def scaled(used, factor):
    return Counter({line: count * factor for line, count in used.items()})


def show(title, used):
    print(f"\n{title}: ${sum(PRICES[line] * count for line, count in used.items()):.3f}")
    for line, count in (+used).items():
        print(f"  {count:>12,.0f} {line:<20} ${PRICES[line] * count:.4f}")


def stored(account, started):
    """Asks the table, so that waiting adds no request of the API's."""
    key = {"pk": {"S": started.version_id}, "sk": {"S": "version"}}
    table = account.client("dynamodb")
    until(lambda: "manifest" in table.get_item(TableName="Silo", Key=key)["Item"], 600)


def main(folder, account, store):
    group = deploy(account.session, account.url)["LogGroup"]
    rules = account.client("events")
    for rule in rules.list_rules()["Rules"]:
        if rule.get("ScheduleExpression"):
            rules.disable_rule(Name=rule["Name"])
    login = account.invoke("bootstrap", {"email": "a@example.com", "org": "default"})
    silo = Silo(account.url, login["token"])
    keeper = Keeper(Root(folder / "root"), account.url, silo.clusters.register("gpu").token)

    for name, files, size, factor in [
        ("100 GB in large files", 64, 8 * MIB, 1e11 / (512 * MIB)),
        ("a million files of 10 kB", 8000, 10_000, 125),
    ]:
        store.objects = {f"{n:05}": noise(size, n) for n in range(files)}
        keys = {"access_key_id": "id", "secret_access_key": "secret"}
        with counted(account, group) as used:
            stored(account, silo.imports.from_bucket("data", name=name, endpoint=store.url, **keys))
        seconds = files * (SECONDS_PER_FILE + 2 * size / BYTES_PER_SECOND)
        used["GB-seconds"] += seconds * GB_OF_MEMORY
        show(f"Import {name}", scaled(used, factor))
        with counted(account, group) as used:
            [cache] = silo.caches.add(name, ["gpu"])
            keeper.provide(cache, lambda *_: None)
        show(f"Fill {name}, without egress", scaled(used, factor))

    idle = Counter(keys=len(resources("KMS::Key")), alarms=len(resources("CloudWatch::Alarm")))
    polls = len(resources("Lambda::EventSourceMapping")) * POLLERS * MONTH / POLL_SECONDS
    idle["SQS requests"] = polls
    for function, every in [("sweep", 60), ("health", 300)]:
        with counted(account, group) as used:
            account.invoke(function, {})
        idle += scaled(used, MONTH / every)
    show("Idle, for a month", idle)
    time.sleep(20)  # So that the heartbeat is recorded, as each of an idle agent's is.
    with counted(account, group) as used:
        keeper.check_in()
    show("An agent, for a month", scaled(used, MONTH / 30))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        emulated_account(Path(scratch)) as running,
        FakeStore() as source,
    ):
        main(Path(scratch), running, source)
