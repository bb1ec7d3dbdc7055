"""`silo prepare`, as a person runs it."""

import json
import os
from pathlib import Path

import pytest

from silo.model.errors import Conflict, Invalid
from silo.prepare.input import units
from tests.prepare.kit import EOS, REGIONS, SMOL, Output, conversation, texts
from tests.support.programs import Shell

silo = Shell({}).run

FAILING_HOOK = """
import os, signal

def read(record, text_key):
    with open("calls", "a") as calls:
        calls.write(".")
    if record[text_key] == "last" and os.path.exists("fail"):
        os.kill(os.getpid(), signal.SIGKILL) if open("fail").read() else 1 / 0
    return [{"content": [{"text": record[text_key]}]}]
"""


@pytest.mark.parametrize(
    ("template", "record", "trained"),
    [
        ("pretraining", {"text": "One two three"}, " two three"),
        ("prompt-completion", {"prompt": "Two and two?", "completion": "Four"}, "Four"),
        ("chat", conversation("Two and two?", "Four"), "Four"),
        ("images", {"image": "cat.jpg", "caption": "A cat"}, "A cat"),
    ],
)
def test_each_template_runs_as_it_is(bench, template, record, trained):
    bench.add("data.jsonl", [record])
    Path("images").mkdir()
    Path("images/cat.jpg").touch()
    Path("params.yaml").write_text(silo("prepare", "--template", template).stdout)

    done = silo("prepare", "--config", "params.yaml", "--json")

    output = Output(Path("output"), SMOL)
    assert json.loads(done.stdout) == output.stats
    assert f"⟦{trained}<|im_end|>⟧" in output.marked()[0]


def test_the_preview_shows_every_mask_and_writes_nothing(bench):
    content = [{"a": "Seen"}, {"b": " secret"}, {"c": " unseen\x1b[2J"}, {"d": " end"}]
    masks = {"semantic_drop_mask": [0, 1, 0, 0], "semantic_attention_mask": [1, 1, 0, 1]}
    record = [{"content": content, "semantic_loss_weight": [0, 0, 0, 1], **masks}]
    config = bench.config_file([record, []], **REGIONS)

    plain = silo("prepare", "--config", config, "--preview")
    coloured = silo("prepare", "--config", config, "--preview", env={"FORCE_COLOR": "1"})

    assert f"Seen⟪ secret⟫⟨ unseen\\x1b[2J⟩⟦ end{EOS}⟧\n" in plain.stdout
    assert "1: nothing from the hook" in plain.stderr
    assert f"\x1b[32m⟦ end{EOS}⟧" in coloured.stdout
    assert sorted(os.listdir()) == ["input", "params.yaml"]


def test_a_killed_worker_fails_the_run(bench):
    Path("dying_hook.py").write_text(FAILING_HOOK)
    Path("fail").write_text("by a signal")
    for name in "ab":
        bench.add(f"{name}/data.jsonl", texts("first", "last"))
    data = {"source": "input", "top_level_as_subsets": True}
    config = bench.config_file(read_hook="dying_hook:read", data=data, processes=2)

    done = silo("prepare", "--config", config, code=1)

    assert "A worker was killed" in done.stderr
    assert not Path("output").exists()


@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_redoes_only_what_was_unfinished(bench, monkeypatch, shuffle):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 1 << 10)
    monkeypatch.syspath_prepend(bench.root)
    Path("failing_hook.py").write_text(FAILING_HOOK)
    bench.add("data.jsonl", texts(*(f"Entry {n}" for n in range(500)), "last"))
    keys = {"read_hook": "failing_hook:read", "shuffle": shuffle, "resume_from_checkpoint": True}
    whole = bench.run(**keys)
    Path("fail").touch()
    with pytest.raises(Invalid, match=r"line 501: .*ZeroDivisionError"):
        bench.run(output_dir="output", **keys)
    assert not Path("output").exists()
    for name in ("fail", "calls"):
        os.remove(name)

    resumed = bench.run(output_dir="output", **keys)
    again = bench.run(output_dir="output", **keys)

    assert (resumed.array() == whole.array()).all()
    assert resumed.stats == again.stats == whole.stats
    assert len(Path("calls").read_text()) < 60
    assert not Path(".output.partial").exists()


def test_resuming_cuts_at_the_token_limit_again(bench):
    bench.add("data.jsonl", texts("one two three", "") * 600)
    keys = {"token_limit": 640, "resume_from_checkpoint": True}
    with pytest.raises(Invalid, match="were skipped"):
        bench.run(output_dir="output", **keys)

    resumed = bench.run(output_dir="output", max_skipped_fraction=1, **keys)

    assert len(resumed.array()) == resumed.stats["n_examples"] == 10


def test_resuming_never_mixes_old_input_with_new(bench, monkeypatch):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 16)
    keys = {"output_dir": "output", "resume_from_checkpoint": True}
    bench.add("a.jsonl", texts("old"))
    bench.add("b.jsonl", b"{broken json}")
    with pytest.raises(Invalid):
        bench.run(**keys)
    bench.add("a.jsonl", texts("new"))
    bench.add("b.jsonl", texts("b"))

    assert bench.run(**keys).marked() == [f"new⟦{EOS}⟧", f"b⟦{EOS}⟧"]


def test_an_output_folder_with_files_in_it_is_left_alone(bench):
    Path("output").mkdir()
    bench.run(texts("a"), output_dir="output")

    with pytest.raises(Conflict, match="not empty"):
        bench.run(texts("b"), output_dir="output", resume_from_checkpoint=True)
    assert Output(Path("output")).documents() == ["a"]
