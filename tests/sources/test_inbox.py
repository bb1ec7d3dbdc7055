"""The inbox. The last test goes through the deployed rule; the others send its message."""

import json
import subprocess
import time

import pytest
import time_machine
from typer.testing import CliRunner

from silo.aws.roles import Roles
from silo.cli import imports
from silo.cli.commands import app
from silo.model.errors import Conflict, Invalid
from silo.model.sources import Ready
from tests.support.programs import need, until
from tests.support.trees import write_tree


@pytest.fixture
def clock():
    with time_machine.travel(time.time()) as traveller:
        yield traveller


@pytest.fixture
def deliver(service, silo, clock):
    """Writes files in order, each later than the last. Returns the event of the last one."""
    prefix = silo.imports.inbox("feed").url.removeprefix("s3://inbox/")

    def write(files):
        for name, data in files.items():
            service.s3.put_object(Bucket="inbox", Key=prefix + name, Body=data)
            clock.shift(2)
        return Ready(prefix + name)

    return write


def hear(service, *events):
    service.cloud.queues.send(*events)
    service.drain()


def test_duplicate_and_late_events_make_one_version_each(service, silo, deliver, tree):
    files = {"a": b"1", "sub/_READY": b"a file"}
    nested, first = deliver(files), deliver({"_READY": b""})
    hear(service, nested, first, first)
    assert tree(silo.datasets.get("feed")) == files
    deliver({"b": b"2"})
    hear(service, first)
    hear(service, deliver({"_READY": b""}), first)
    second = silo.datasets.get("feed")
    assert (second.version, second.bytes_copied, second.newer) == (2, 1, None)
    assert [e["detail-type"] for e in service.events()].count("Import Started") == 2


def test_a_marker_that_comes_during_an_import_waits_its_turn(service, silo, deliver, clock, tree):
    service.cloud.queues.send(deliver({"a": b"1", "_READY": b""}))
    service.drain("plan")
    hear(service, deliver({"b": b"2", "_READY": b""}))
    clock.shift(20)
    service.drain()
    assert tree(silo.datasets.get("feed@2")) == {"a": b"1", "b": b"2"}


def test_a_marker_written_too_early_fails_naming_what_came_after(service, silo, deliver):
    ready = deliver({"a": b"1", "_READY": b""})
    deliver({"late": b"2"})
    hear(service, ready)
    assert "'late' came after _READY" in silo.datasets.get("feed").error


def test_keys_open_one_folder_of_one_organisation(service, monkeypatch):
    policies, assume = [], Roles.assume

    def noting(roles, arn, org, policy):
        policies.append(json.loads(policy))
        return assume(roles, arn, org, policy)

    monkeypatch.setattr(Roles, "assume", noting)
    other = service.user("ann@example.com", "acme")
    folder = f"{next(other.orgs.list()).id}/feed/"
    assert other.imports.inbox(" feed ").url == f"s3://inbox/{folder}"
    listing, objects, _ = policies[0]["Statement"]
    assert listing["Condition"] == {"StringLike": {"s3:prefix": f"{folder}*"}}
    assert objects["Resource"] == f"arn:aws:s3:::inbox/{folder}*"
    for name in ("*", "..", "${aws:userid}", "a b"):
        with pytest.raises(Invalid):
            other.imports.inbox(name)


def test_an_endpoint_left_in_the_shell_is_cleared_on_aws(silo, configure, monkeypatch):
    configure(local=False)
    monkeypatch.setattr(imports, "connect", lambda org: silo)
    printed = CliRunner().invoke(app, ["dataset", "inbox", "feed"]).stdout
    assert "unset AWS_ENDPOINT_URL\n" in printed


def test_a_removed_member_delivers_nothing(service, silo, deliver):
    service.user("ann@example.com").imports.inbox("feed")
    silo.members.remove("ann@example.com")
    hear(service, deliver({"a": b"1", "_READY": b""}))
    assert service.events()[-1]["detail-type"] == "Delivery Refused"
    assert not list(silo.datasets.list())


def test_another_source_is_replaced_only_when_asked(service, silo, store, deliver, tree):
    store.objects = {"old": b"0"}
    service.imported(store, "feed")
    with pytest.raises(Conflict, match="--replace-source"):
        silo.imports.inbox("feed")
    ready = deliver({"a": b"1", "_READY": b""})
    hear(service, ready)
    assert "--replace-source" in service.events()[-1]["detail"]["error"]
    silo.imports.inbox("feed", replace_source=True)
    hear(service, ready)
    assert tree(silo.datasets.get("feed")) == {"a": b"1"}


def test_an_s3_tool_delivers_a_version_to_the_deployed_stack(stack, tmp_path):
    write_tree(tmp_path, {"out/a b.txt": b"one", "out/sub/c": b"two", "_READY": b""})
    script = stack.shell.run("dataset", "inbox", "nightly").stdout + (
        f'{need("s5cmd")} --endpoint-url "$AWS_ENDPOINT_URL" sync out/ "$SILO_INBOX" && '
        f'{need("s5cmd")} --endpoint-url "$AWS_ENDPOINT_URL" cp _READY "$SILO_INBOX"'
    )
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    [found] = until(lambda: [d for d in stack.silo.datasets.list() if d.name == "nightly"])
    stored = stack.silo.datasets.wait(found)
    assert (stored.state, stored.files, stored.bytes) == ("stored", 2, 6)
