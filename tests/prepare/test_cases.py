"""Silo against the recorded output of Cerebras Model Zoo."""

import json
from pathlib import Path

import pytest

from silo.prepare import parsing
from tests.prepare.kit import EOS, folder_of, run

CASES = Path(__file__).parent / "cases"
SMOL_SYSTEM = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n"
)
# The samples that Model Zoo gets wrong, and what they should be.
CORRECTED = {
    "05_pretrain_region_masks": {
        2: f"This masked part ends in 🚀⟦ and this part is trained 猫{EOS}⟧"
    },
    "06_pretrain_tags_config_masks": {
        0: f"<⟦heading>Señales</heading><body> Red means stop.</body>{EOS}⟧",
        1: f"A masked title.⟦ A body that is trained.{EOS}⟧",
    },
    "08_finetune_region_masks_tags": {4: f"Name two trees.⟦ Oak and ash.⟧ (field guide){EOS}"},
    "10_chat_multi_turn": {
        2: f"{SMOL_SYSTEM}<|im_start|>user\nName a colour.<|im_end|>\n"
        "<|im_start|>assistant\n⟦Deep blue.<|im_end|>⟧\n"
    },
    "11_chat_default_template": {
        0: "<|im_start|>user\nHello.<|im_end|>\n<|im_start|>assistant\n⟦Salut, ça va?<|im_end|>⟧\n"
        "<|im_start|>user\nFine.<|im_end|>\n<|im_start|>assistant\n⟦Good<|im_end|>⟧\n",
        1: "<|im_start|>user\nOne turn.<|im_end|>\n<|im_start|>assistant\n⟦One reply.<|im_end|>⟧\n",
    },
    "12_finetune_image_masks": {
        2: f"{EOS * 4}⟦User's text before and after image⟧<|sep|>⟦Assistant's response{EOS}⟧"
    },
}


@pytest.fixture
def case(tmp_path, monkeypatch):
    def prepare(name):
        monkeypatch.chdir(CASES / name)
        monkeypatch.syspath_prepend(CASES)
        config = parsing.load(Path("params.yaml"), print)
        config.output_dir = str(tmp_path / name)
        config.huggingface_tokenizer = folder_of(config.huggingface_tokenizer)
        return run(config), json.loads(Path("expected.json").read_text())

    return prepare


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.glob("[01]*"))[3:])
def test_samples_match_where_they_were_right(case, name):
    output, expected = case(name)
    corrected = CORRECTED.get(name, {})

    rows = zip(output.array().tolist(), expected["arrays"]["data"], output.marked(), strict=True)
    for index, (ours, theirs, text) in enumerate(rows):
        assert text == corrected[index] if index in corrected else ours == theirs
    assert output.params["features"] == expected["features"]
    for key in ("eos_id", "pad_id", "vocab_size"):
        assert output.params["processing"][key] == expected[key]
    for key in ("raw_bytes_count", "normalized_chars_count", "average_chars_per_sequence"):
        assert output.stats[key] == expected["stats"][key]
    assert set(expected["stats"]) <= set(output.stats)
    for key in expected["arrays"].keys() - {"data"}:
        array = output.array(key).astype(str if key == "img_path" else int)
        assert array.tolist() == expected["arrays"][key]


def test_a_long_document_keeps_its_end(case):
    output, expected = case("01_pretrain_plain")
    ours, theirs = output.array().tolist(), expected["arrays"]["data"]

    assert ours[:4] + ours[6:] == theirs[:4] + theirs[5:]
    assert output.marked()[4].startswith(" to⟦ buy bread")
    assert output.marked()[5].endswith(f" over the rocks.{EOS}⟧")
    assert output.skipped == {"no text": 2, "shorter than min_sequence_len": 1}
    assert (output.stats["processed_files"], output.stats["successful_files"]) == (9, 6)


@pytest.mark.parametrize("name", ["02_pretrain_packed", "03_pretrain_packed_stream"])
def test_packing_ends_every_document_and_keeps_the_last_window(case, name):
    output, _ = case(name)
    right = json.loads((CASES / "03_pretrain_packed_stream/expected.json").read_text())
    lines = Path("input/data.jsonl").read_text().splitlines()

    assert output.array().tolist()[:5] == right["arrays"]["data"]
    assert output.documents() == [t for line in lines if (t := json.loads(line)["text"].strip())]


def test_attention_masks_reach_text_only_output(case):
    output, _ = case("05_pretrain_region_masks")

    assert output.array("key_padding_mask")[3].tolist() == [1] * 6 + [0] * 6 + [1] * 20


def test_a_token_lost_to_the_prompt_is_warned_of(case):
    output, _ = case("08_finetune_region_masks_tags")

    [(warning, found)] = output.stats["warnings"].items()
    assert "goes untrained" in warning
    assert "input/data.jsonl, line 3" in found["examples"]
