import os
import socket
import subprocess
import zipfile

import pytest

from silo.cluster.results.folder import run_folder
from tests.support.programs import free_port
from tests.support.trees import write_tree

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
WRITE = "echo $NODE_RANK > $RESULT_DIR/model/w$NODE_RANK"


@pytest.fixture
def shell(site):
    shell = site.owner
    shell.env.pop("SILO_NO_PUSH", None)
    with site.service.working():
        yield shell


def test_a_failed_run_is_stored_and_a_later_run_reads_it(site, shell, silo, tmp_path):
    data = silo.datasets.wait(silo.uploads.from_folder(write_tree(tmp_path / "d", {"a": b"1"})))
    command = "cp $DATA_DIR/a $RESULT_DIR/model; ln -s $DATA_DIR/a $LOG_DIR; exit 3"
    first = site.launch_file(f'dataset_id = "d"\ncommand = "{command}"')
    ended = shell.json("run", first, "--no-mount", code=3)
    result = silo.results.get(ended["id"])
    assert (result.state, result.exit_code, result.command) == ("stored", 3, command)
    assert "left out" in result.notes[0]
    assert f"default/d@1 ({data.id})" in shell.run("results", "show", ended["id"]).stdout

    inputs = f'input_artifact_id_list = ["{result.run}"]'
    second = site.launch_file(f'{inputs}\ncommand = "cat $DATA_DIR/{result.run}/model/a"')
    assert shell.run("run", second, "--no-mount").stdout == "1"
    assert len(list(silo.results.list(dataset=result.id))) == 1

    name = shell.run("results", "get", result.run, "--only", "model", cwd=tmp_path).stdout.strip()
    assert name == f"job-{result.run}-result.zip"
    assert zipfile.ZipFile(tmp_path / name).namelist() == ["model/a", "SHA256SUMS"]
    assert "--overwrite" in shell.run("results", "get", result.run, cwd=tmp_path, code=1).stderr


def test_the_last_node_to_end_stores_the_run(site, shell, silo):
    launch = site.launch_file(f'command = "{WRITE}; exit $NODE_RANK"')
    job = {"SILO_RUN_ID": "r", "NNODES": 2}
    assert shell.json("run", launch, env=job | {"NODE_RANK": 1}, code=1)["result"] is None
    assert list(silo.results.list()) == []
    result = shell.json("run", launch, env=job)["result"]
    assert (result["version"], result["exit_code"], result["missing_nodes"]) == (1, 1, [])
    models = silo.datasets.ls(result["id"], "model")
    assert [file.path for file in models] == ["model/w0", "model/w1"]


def test_a_node_that_did_not_come_back_is_missing_whatever_it_did_before(site, shell):
    launch = site.launch_file(f'command = "{WRITE}"')
    for rank in (1, 0, 0):
        shell.run(
            "run", launch, "--no-push", env={"SILO_RUN_ID": "r", "NNODES": 2, "NODE_RANK": rank}
        )
    [result] = shell.json("results", "push")
    assert (result["missing_nodes"], result["exit_code"]) == ([1], None)


def test_a_signalled_run_is_stored(site, shell, silo):
    launch = site.launch_file(f'command = "{WRITE}; echo up; while :; do sleep 0.05; done"')
    with shell.start("run", launch, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
    [result] = silo.results.list()
    assert (result.exit_code, result.state, result.files) == (job.returncode, "stored", 3)


def test_a_killed_node_is_recorded_as_missing(site, shell):
    launch = site.launch_file('command = "echo up; test $NODE_RANK = 0 || read line"')
    job = {"SILO_RUN_ID": "r", "NNODES": 2}
    with shell.start("run", launch, env=job | {"NODE_RANK": 1}, **PIPES) as node:
        node.stdout.readline()
        shell.run("run", launch, env=job)
        assert "still running" in shell.run("results", "push").stderr
        node.kill()
    [result] = shell.json("results", "push")
    assert (result["missing_nodes"], result["exit_code"]) == ([1], None)
    assert "requeued" in shell.json("results", "prune")[0]["kept"]
    assert shell.json("results", "prune", "r")[0]["kept"] is None


def test_a_staged_run_asks_a_silent_service_while_its_job_runs_and_not_after(site, shell):
    launch = site.launch_file('command = "cat"')
    shell.run("stage", launch)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cut_off = {"SILO_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with shell.start("run", launch, env=cut_off, stderr=subprocess.PIPE, **PIPES) as job:
            silent.settimeout(60)
            with silent.accept()[0]:
                said = job.communicate()[1].decode()
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert job.returncode == 0
    assert "cannot be reached" in said


def test_a_staged_run_that_reaches_the_service_is_stored(site, shell):
    launch = site.launch_file('command = "sleep 1"')
    shell.run("stage", launch)
    assert shell.json("run", launch)["result"]["state"] == "stored"


def test_outputs_wait_on_disk_until_they_are_pushed(site, shell, silo):
    launch = site.launch_file(f'command = "{WRITE}"')
    cut_off = {"SILO_URL": f"http://127.0.0.1:{free_port()}"}
    runs = [shell.run("run", launch, env=cut_off), shell.run("run", launch, "--no-push")]
    assert all("`silo results push` stores them" in done.stderr for done in runs)
    assert list(silo.results.list()) == []
    assert [result["state"] for result in shell.json("results", "push")] == ["stored"] * 2
    assert shell.json("results", "push") == []


def test_prune_removes_only_what_the_silo_holds(site, shell, silo):
    launch = site.launch_file(f'command = "{WRITE}"')
    names = ("changed", "damaged", "deleted", "sound")
    results = {n: shell.json("run", launch, env={"SILO_RUN_ID": n})["result"] for n in names}
    shell.run("run", launch, "--no-push", env={"SILO_RUN_ID": "unpushed"})
    weights = run_folder(site.root, "changed").path / "model/w0"
    before = weights.stat()
    weights.write_text("9\n")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    packs = site.service.cloud.packs(results["damaged"]["id"])
    packs.delete(next(packs.names()))
    shell.run("results", "delete", "deleted", "--yes")

    def left():
        return sorted(os.listdir(weights.parents[2]))

    shell.run("results", "prune", "sound", "--dry-run")
    assert "sound" in left()
    shell.run("results", "prune")
    assert left() == ["changed", "damaged", "deleted", "unpushed"]
    assert [r["run"] for r in shell.json("results", "push")] == ["changed", "damaged", "unpushed"]
    shell.run("results", "prune")
    assert left() == ["deleted"]


def test_any_folder_can_be_pushed(shell, tmp_path):
    files = {"model/m.h5": b"m", "core": b"dump"}
    folder = write_tree(tmp_path / "ann/batchworkdir/my run", files)
    options = ("--experiment", "mnist", "--exclude", "core")
    [result] = shell.json("results", "push", folder, *options)
    assert (result["run"], result["user"], result["files"]) == ("my-run", "ann", 1)
    assert shell.json("results", "push", folder, *options) == [result]
    assert sorted(path.name for path in folder.iterdir()) == ["core", "model"]
    assert "my-run" in shell.run("results", "list", "--experiment", "mnist").stdout
