"""Configs as people have them, and the tokenizers that they name."""

import json
from pathlib import Path

import pytest

from silo.model.errors import Invalid
from silo.prepare import parsing
from tests.prepare.kit import GPT2, T5, compiled, folder_of, run, texts

HOOKS = "cerebras.modelzoo.data_preparation.data_preprocessing.hooks"
LLAMA_3 = HOOKS.replace(
    "hooks", "custom_tokenizer_example.CustomLlama3Tokenizer:CustomLlama3Tokenizer"
)


def test_the_spelling_of_release_2_3_runs(bench):
    bench.add("a.jsonl", texts("cafÃ© au lait"))
    Path("params.yaml").write_text(f"""
setup:
    data: {{source: input, type: local}}
    mode: pretraining
processing:
    huggingface_tokenizer: {GPT2}
    tokenizer_params: {{token: hf_secret, local_files_only: {bool(folder_of(GPT2))}}}
    write_in_batch: True
    read_hook: {HOOKS}.text_read_hook
    read_hook_kwargs:
        data_keys: {{text_key: text}}
dataset:
    min_sequence_len: 2
    input_ids_dtype: int32
    truncate_to_msl: null
""")

    output = run(parsing.load(Path("params.yaml"), print))

    assert output.documents() == ["cafÃ© au lait"]
    assert "hf_secret" not in json.dumps(output.params)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_seq_len": 8}, "'max_seq_len'. The nearest is 'max_seq_length'"),
        ({"max_seq_length": "long"}, "max_seq_length"),
        ({"output_format": "h5"}, "'h5' - at `output_format`. Use one of hdf5, parquet"),
        ({"data": {"type": "Local"}}, "Use one of local, huggingface, silo"),
        ({"ftfy_normalizer": "nfc"}, "Use one of NFC, NFKC"),
        ({"mode": "dpo"}, "does not implement mode: dpo"),
        ({"training_objective": "fim", "fim_rate": 0.9}, "training_objective: fim"),
        ({"num_nodes": 4}, "num_nodes: 4"),
        ({"custom_tokenizer": "mine:Tokenizer"}, "custom_tokenizer: mine:Tokenizer"),
        ({"custom_tokenizer": "neoxtokenizer"}, "exactly one"),
        ({"data": {"source": "input", "split": "train"}}, "Unknown key of setup.data 'split'"),
        ({"data": {"source": "inptu"}}, "no folder or file 'inptu'"),
        ({"data_splits": {"a": {"split_fraction": 0.5}}}, "add up to 1"),
        ({"data_splits": {"../a": {"split_fraction": 1}}}, "cannot be a folder"),
        ({"truncate_to_msl": {"max_turn_len": 8}}, "nearest is 'max_turn_length'"),
        ({"semantic_loss_weight": {"title": 0.5}}, "Use 0 or 1"),
        ({"read_hook": f"{HOOKS}:text_hook"}, "nearest is 'text_read_hook'"),
        ({"read_hook": f"{HOOKS}:dpo_read_hook"}, "does not implement dpo_read_hook"),
        ({"read_hook": "absent:read"}, "Cannot load the read_hook absent:read"),
        ({"read_hook": "mine.data_preprocessing.hooks:text_read_hook"}, "Cannot load"),
        ({"custom_tokenizer": LLAMA_3}, "pretrained_model_name_or_path"),
        ({"read_hook_kwargs": {}}, "needs text_key"),
        ({"tokenizer_params": {"padding_side": "left"}}, "padding_side"),
        ({"huggingface_tokenizer": "input"}, "has no tokenizer.json"),
        ({"eos_id": 60_000}, "not in the vocabulary"),
        ({"is_multimodal": True}, "needs image_dir"),
        ({"is_multimodal": True, "use_vsl": True}, "use_vsl cannot pack images"),
        ({"output_format": "parquet", "inverted_mask": True}, "Remove inverted_mask"),
        ({"token_limit": 63}, "less than one sample"),
        ({"context_splits": {"msl_list": [8]}}, "nearest is 'MSL_List'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(bench, keys, message):
    with pytest.raises(Invalid, match=message):
        bench.run(texts("a"), **keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setup:\n  mode: a\n  mode: b\n", "Line 3 repeats the key 'mode'"),
        ("setup: {seed: 1}\ndataset: {seed: 2}", "seed is given twice"),
        ("setup: [", "not valid YAML"),
        ("setup: &a {data: *a}", "at most 100,000 values"),
        ("", "has the sections"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)

    with pytest.raises(Invalid, match=message):
        parsing.load(tmp_path / "params.yaml", print)


def test_keys_that_do_nothing_in_the_mode_get_a_note(bench):
    keys = {"pack_sequences": True, "short_seq_prob": 0.1, "truncate_to_msl": {}}

    def noted(mode):
        notes = []
        parsing.parse(bench.document(mode=mode, **keys), notes.append)
        return [note.split()[0] for note in notes]

    assert noted("pretraining") == ["truncate_to_msl"]
    assert noted("finetuning") == ["pack_sequences", "short_seq_prob"]


def test_end_and_padding_ids(bench):
    def ids(**keys):
        found = bench.run(texts("a"), tokenizer=T5, **keys).params["processing"]
        return found["eos_id"], found["pad_id"]

    assert [ids(), ids(eos_id=5), ids(eos_id=5, pad_id=0)] == [(1, 0), (5, 5), (5, 0)]


def test_model_zoos_own_tokenizers(bench):
    text = "Zoë's 猫  naps\n"
    spec = Path(folder_of(GPT2), "tokenizer.json")
    model = json.loads(spec.read_text())["model"]
    Path("encoder.json").write_text(json.dumps(model["vocab"]))
    Path("vocab.bpe").write_text("\n".join(["#version: 0.2", *model["merges"], ""]))
    files = {
        "gpt2tokenizer": {"encoder_file": "encoder.json", "vocab_file": "vocab.bpe"},
        "neoxtokenizer": {"encoder_file": str(spec)},
    }

    for name, params in files.items():
        keys = {"tokenizer": None, "custom_tokenizer": name, "tokenizer_params": params}
        output = bench.run(texts(text), **keys)
        assert output.stream() == [*compiled(GPT2).encode(text.strip()).ids, 50256]


def test_model_zoos_llama_3_class_stands_for_the_tokenizer_that_it_wraps(bench):
    params = {"pretrained_model_name_or_path": folder_of(GPT2), "eos_token_id": 13, "token": "hf_x"}

    output = bench.run(
        texts("a"), tokenizer=None, custom_tokenizer=LLAMA_3, tokenizer_params=params
    )

    assert output.stream() == [*compiled(GPT2).encode("a.").ids]
