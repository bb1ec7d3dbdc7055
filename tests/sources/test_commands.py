"""What `silo dataset import`, `show` and `inbox` tell a person or a script."""

import json
import re
import shlex
import signal
import subprocess

from silo.cli.output import print_json
from silo.cli.progress import progress
from tests.support.programs import shell_for


def test_the_advised_command_follows_an_import_that_adds_no_version(service, silo, store):
    shell, store.objects = shell_for(silo), {"a": b"1"}
    service.imported(store)
    started = shell.run("dataset", "import", "s3://data", "--endpoint", store.url)
    service.drain()
    [advised] = re.findall("`silo (.*)`", started.stderr)
    assert shell.json(*shlex.split(advised))["version"] == 1


def test_waiting_on_a_name_does_not_take_the_older_version_for_success(service, silo, store):
    shell, store.objects = shell_for(silo), {"a": b"1"}
    service.imported(store)
    silo.imports.from_bucket("data", endpoint=store.url, include=["nothing"])
    waiting = shell.start("dataset", "show", "data", "--wait", stderr=subprocess.PIPE, text=True)
    assert waiting.stderr.readline() == "data: validating\n"
    waiting.send_signal(signal.SIGINT)
    assert "The import goes on" in waiting.communicate()[1]
    assert waiting.returncode == 130
    service.drain()
    shown = shell.json("dataset", "show", "data", "--wait", code=1)
    assert (shown["version"], shown["state"]) == (2, "failed")


def test_a_folder_is_not_taken_for_a_bucket(silo, tmp_path):
    refused = shell_for(silo).run("dataset", "import", ".", code=1, cwd=tmp_path)
    assert "silo dataset upload" in refused.stderr


def test_json_holds_no_control_codes(capsys):
    print_json({"path": "é\x1b\x7f\x9b"})
    printed = capsys.readouterr().out
    assert re.fullmatch("[ -~\n]*", printed)
    assert json.loads(printed) == {"path": "é\x1b\x7f\x9b"}


def test_a_long_name_leaves_room_for_the_figures(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    with progress() as update:
        update("[red]\x1b" + "長" * 100, "importing", 1000, 2000)
    assert re.search(r"\[red\]\\x1b長+ ?…: importing .*1.0/2.0 kB", capsys.readouterr().err)
