"""`silo results find`."""

import os
from pathlib import Path

import pytest

from silo.cluster.locate.models import find_models
from silo.model.errors import Invalid, NotFound
from tests.support.programs import SILO, Shell
from tests.support.trees import write_tree

FIND = Shell({}, (*SILO, "results", "find"))
RUN = "gpfs/myresultfs/cpadmin/batchworkdir/cpd-instance-8"
MODELS = [f"{RUN}/model/trained_model.onnx", f"{RUN}/model/trained_model.pt"]


def write(*paths):
    write_tree(Path(), dict.fromkeys(paths, b"weights"))


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(
        *MODELS,
        f"{RUN}/model/.DS_Store",
        f"{RUN}/checkpoint/model/step-1.pt",
        f"{RUN}/log/stdout",
        f"{RUN}/_submitted_code/model/net.py",
        f"{RUN}/../no-model/log/stderr",
        f"{RUN}/../stray.txt",
        "gpfs/mydatafs/cars/model/sedan.jpg",
    )


def find(folder):
    warnings = []
    return [file.path for file in find_models(Path(folder), warnings.append)], warnings


def test_ibms_example_lists_each_model_file_with_its_run():
    found = FIND.json("gpfs/myresultfs")
    assert [(each["run"], each["user"], each["path"], each["bytes"]) for each in found] == [
        ("cpd-instance-8", "cpadmin", path, 7) for path in MODELS
    ]


@pytest.mark.parametrize("folder", [*Path(MODELS[0]).parents])
def test_the_search_may_start_at_any_level(folder):
    assert find(folder) == (MODELS, [])


def test_a_folder_inside_a_model_belongs_to_its_run():
    write(f"{RUN}/model/unet/model/weights.pt")
    (found,) = find_models(Path(RUN, "model/unet"), pytest.fail)
    assert (found.run, found.path) == ("cpd-instance-8", f"{RUN}/model/unet/model/weights.pt")
    assert find(f"{RUN}/_submitted_code") == ([], [])


def test_all_spellings_and_other_roots_are_searched_in_natural_order():
    paths = [
        "all/myresults/ann/batchworkdir/run-9/model/saved/variables/data",
        "all/myresults/ann/batchworkdir/run-10/model/model.pt",
        "all/myresultsfs/model/batchworkdir/model/model/model",
        "all/silo/results/bo/batchworkdir/run-1/model/model.safetensors",
    ]
    write(*paths)
    assert find("all") == (paths, [])


def test_another_spelling_leads_to_the_one_that_exists():
    paths, (warning,) = find("gpfs/myresults/cpadmin")
    assert paths == MODELS
    assert "looking in gpfs/myresultfs/cpadmin" in warning


@pytest.mark.parametrize("folder", ["run-3", "run-3/model"])
def test_a_run_outside_its_tree_is_named_after_its_folder(folder):
    write("run-3/model/a.pt", "run-3/log/stdout")
    (found,) = find_models(Path(folder), pytest.fail)
    assert (found.run, found.user, found.path) == ("run-3", None, "run-3/model/a.pt")


def test_links_neither_repeat_nor_hide_models():
    write("disk/bo/batchworkdir/run-1/model/a.pt")
    os.symlink("myresultfs", "gpfs/myresultsfs")
    os.symlink(".", "gpfs/myresults")
    os.symlink("../../disk/bo", "gpfs/myresultfs/bo")
    os.symlink("../checkpoint/model/step-1.pt", f"{RUN}/model/z-best.pt")
    for name, target in {"up": "..", "broken": "gone", "loop": "loop"}.items():
        os.symlink(target, f"{RUN}/model/{name}")

    paths, warnings = find("gpfs")

    moved = "gpfs/myresultfs/bo/batchworkdir/run-1/model/a.pt"
    assert paths == [moved, *MODELS, f"{RUN}/model/z-best.pt"]
    assert len(warnings) == 3


def test_an_unreadable_folder_is_reported_and_the_rest_listed(monkeypatch):
    write("gpfs/myresultfs/private/batchworkdir/run-1/model/a.pt")
    scandir = os.scandir

    def refuse_private(folder):  # File modes would not stop root.
        if Path(folder).name == "private":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse_private)
        assert find("gpfs") == (MODELS, ["Skipped gpfs/myresultfs/private: Permission denied."])
        with pytest.raises(PermissionError):
            find("gpfs/myresultfs/private")


def test_odd_names_stay_text():
    write(f"{RUN}/model/a\x1b[2J\n.pt", os.fsdecode(f"{RUN}/model/".encode() + b"b\xff.pt"))
    table = FIND.run("gpfs").stdout
    assert r"a\x1b[2J\n.pt" in table
    assert len(table.splitlines()) == 5
    assert FIND.json("gpfs")[1]["path"].endswith(r"b\xff.pt")


def test_finding_nothing_differs_from_a_wrong_folder():
    assert "No trained models" in FIND.run("gpfs/mydatafs").stderr
    with pytest.raises(NotFound, match="no folder typo"):
        find("typo")
    with pytest.raises(Invalid, match="not a folder"):
        find(MODELS[0])
