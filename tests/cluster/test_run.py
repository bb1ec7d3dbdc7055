import json
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from silo.cluster.cache.holds import holders
from silo.cluster.cache.supply import Supply
from silo.cluster.job.joining import join_run
from silo.cluster.job.launch import read_launch
from silo.cluster.job.run import perform
from silo.cluster.process import user_name
from silo.cluster.results.folder import run_folder
from silo.local.stack import agent_thread
from tests.support.programs import need


@pytest.fixture(autouse=True)
def _bubblewrap():
    need("bwrap")


def in_process(site, launch):
    with ExitStack() as holds:
        supply = Supply(site.root, None, print, print, offline=True)
        return perform(join_run(supply, read_launch(launch), holds))


def test_a_run_asks_for_its_data_and_records_what_it_used(site):
    text, weights = site.stored("text", {"a": b"one "}), site.stored("weights", {"b": b"two"})
    launch = site.launch_file(f"""
experiment_name = "first try"
dataset_id_list = ["text", "{weights.id}"]
output_path = "{site.folder}/outputs"
command = '''
env > $LOG_DIR/env &&
cat /data/text/a /data/{weights.id}/b
| tee $OUTPUT_PATH/both && exit 3'''
""")
    with site.service.working(), agent_thread(site.keeper):
        done = site.researcher.run("run", launch, "--json", code=3)
    ended = json.loads(done.stdout)
    folder = site.root.path / "results" / user_name() / "batchworkdir" / ended["id"]
    assert (ended["exit_code"], ended["folder"]) == (3, str(folder))
    assert "one two" in done.stderr
    assert (folder / "checkpoint/both").read_text() == "one two"
    assert (site.folder / "outputs" / ended["id"] / "both").exists()
    assert (folder / "model").is_dir()
    variables = (folder / "log/env").read_text()
    assert f"RESULT_DIR={folder}\n" in variables
    assert "silo_usr" not in variables
    run = run_folder(site.root, ended["id"])
    assert [i.version_id for i in run.record().inputs] == [text.version_id, weights.version_id]
    assert run.node(0).exit_code == 3


def test_nodes_and_requeues_keep_the_first_versions_and_the_checkpoints(site):
    site.cached("data", {"a": b"1"})
    launch = site.launch_file('dataset_id = "data"\ncommand = "cat /data/a >> $OUTPUT_PATH/seen"')
    slurm = {"SLURM_JOB_ID": 5, "SLURM_STEP_ID": 0, "SLURM_NNODES": 2}
    first = site.researcher.json("run", launch, env=slurm)
    site.cached("data", {"a": b"2"})
    site.researcher.run("run", launch, env=slurm | {"SLURM_NODEID": 1})
    site.researcher.run("run", launch, env=slurm | {"SLURM_STEP_ID": 1, "SLURM_RESTART_COUNT": 1})
    assert Path(first["folder"], "checkpoint/seen").read_text() == "111"
    run = run_folder(site.root, "slurm-5-0")
    assert (run.node(0).attempt, run.node(1).attempt) == (2, 1)


def test_a_staged_run_needs_no_service_and_keeps_its_versions(site):
    site.stored("data", {"a": b"1"})
    launch = site.launch_file('dataset_id = "data"\ncommand = "cat $DATA_DIR/a"')
    site.owner.run("stage", launch)
    site.cached("data", {"a": b"2"})
    [holder] = holders(site.root.find("data@1").folder)
    assert "job.isc" in holder
    assert site.researcher.run("run", launch).stdout == "1"
    assert site.offline.run("run", launch, "--no-mount").stdout == "1"
    site.offline.run("stage", launch, "--release")
    assert holders(site.root.find("data@1").folder) == []
    unstaged = site.offline.run("run", launch)
    assert unstaged.stdout == "2"
    assert "offline" in unstaged.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to silo", "to every process"])
def test_a_signalled_step_saves_its_work_and_no_later_step_runs(site, send):
    cached = site.cached("data", {"a": b"1"})
    step = site.launch_file(
        "trap 'trap \"\" TERM; sleep 0.2; echo saved; exit 9' TERM\n"
        "echo ready; while :; do sleep 0.05; done",
        "step.sh",
    )
    launch = site.launch_file(
        f'dataset_id = "data@1"\nscript = "{need("dash")} {step}\\necho later"'
    )
    options = {"stdout": subprocess.PIPE, "start_new_session": True, "env": {"SILO_RUN_ID": "r"}}
    with site.offline.start("run", launch, **options) as job:
        job.stdout.readline()
        [holder] = holders(cached.folder)
        assert "run r of" in holder
        send(job.pid, signal.SIGTERM)
        assert job.stdout.read() == b"saved\n"
    assert job.returncode == 9
    assert run_folder(site.root, "r").node(0).signals == ("SIGTERM",)
    assert holders(cached.folder) == []


def test_a_launch_file_whose_name_is_not_utf8_is_staged_and_run(site):
    site.cached("data", {"a": b"1"})
    launch = site.launch_file(
        'dataset_id = "data"\ncommand = "cat /data/a"', os.fsdecode(b"\xe9.isc")
    )
    site.owner.run("stage", launch)
    assert site.offline.run("run", launch).stdout == "1"


def test_the_results_root_is_remembered_offline(site, silo):
    site.researcher.run("cluster", "set", "gpu", "--results-root", site.folder / "elsewhere")
    site.cached("data", {"a": b"1"})
    launch = site.launch_file('dataset_id_list = ["data"]\ncommand = "cat $DATA_DIR/data/a"')
    ended = site.offline.json("run", launch, "--no-mount")
    assert ended["folder"].startswith(str(site.folder / "elsewhere"))


def test_runs_in_one_slurm_step_share_a_folder_only_to_retry(site, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "5")
    first, second = (site.launch_file('command = "exit $CODE"', name) for name in "ab")

    def run(launch, code=0):
        monkeypatch.setenv("CODE", str(code))
        return in_process(site, launch).id.removeprefix("slurm-5-")

    ids = [run(first, 1), run(second), run(first), run(first)]
    assert ids == ["batch", "batch.2", "batch", "batch.3"]
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert [run(first), run(second)] == ["batch", "batch.2"]


def test_rank_is_set_only_for_a_command_that_uses_it(site, monkeypatch):
    for name, value in {"SILO_RUN_ID": "r", "NNODES": "4", "NODE_RANK": "3"}.items():
        monkeypatch.setenv(name, value)
    assert in_process(site, site.launch_file('command = "exit $RANK"')).exit_code == 3
    assert in_process(site, site.launch_file('command = "printenv RANK"')).exit_code == 1


@pytest.mark.parametrize(("later", "code"), [("", 0), (" && true", 128 + signal.SIGTERM)])
def test_a_run_that_a_signal_cut_short_has_not_succeeded(site, later, code):
    launch = site.launch_file(f"command = '''true && sh -c 'kill $PPID' quietly{later}'''")
    assert in_process(site, launch).exit_code == code


def test_a_numbered_name_is_not_taken_from_a_deleted_datasets_cache(site, silo):
    site.cached("data", {"a": b"old"})
    silo.datasets.delete("data")
    site.stored("data", {"a": b"new"})
    launch = site.launch_file('dataset_id = "data@1"\ncommand = "cat /data/a"')
    assert site.owner.run("run", launch).stdout == "new"
