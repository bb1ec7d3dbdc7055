"""Windows, bins, splits, shuffling and images."""

import random
from collections import Counter

import datasets
import numpy as np
import pytest

from silo.model.errors import Invalid
from silo.prepare.input import units
from silo.prepare.output import parquet
from tests.prepare.kit import EOS, GPT2, PAIRS, REGIONS, ROBERTA, compiled, decode, texts

WORDS = ["tide", "lamp", "猫", "🚀", "Zürich", "7", "\n", "keeper"]
RNG = random.Random(3)
DOCUMENTS = [f"{n} {' '.join(RNG.choices(WORDS, k=RNG.randint(0, 90)))}." for n in range(400)]
TOKENS = [token for text in DOCUMENTS for token in compiled(GPT2).encode(text + EOS).ids]


@pytest.fixture
def small_units(monkeypatch):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 16 << 10)


def rows(output):
    return [row.tobytes() for row in output.array()]


def table(output, **options):
    return datasets.load_dataset(str(output.path), cache_dir="cache", **options)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"max_seq_length": 2},
        {"max_seq_length": 37, "read_chunk_size": 1},
        {"short_seq_prob": 0.5},
        {"split_text_to_tokenize": True, "chunk_len_to_split": 20},
    ],
)
def test_packing_loses_no_token(bench, keys):
    output = bench.run(texts(*DOCUMENTS), **keys)

    assert output.stream() == TOKENS
    assert output.stats["loss_valid_tokens"] == output.array()[:, 1].sum() == len(TOKENS) - 1


@pytest.mark.parametrize("keys", [{"pack_sequences": False}, {"use_vsl": True}])
def test_every_token_but_a_documents_first_is_a_label_once(bench, small_units, keys):
    data = bench.run(texts(*DOCUMENTS), **keys).array()

    firsts = Counter(compiled(GPT2).encode(text).ids[0] for text in DOCUMENTS)
    assert Counter(data[:, 2][data[:, 1] == 1].tolist()) == Counter(TOKENS) - firsts


def test_chunks_can_do_without_their_start_tokens(bench):
    keys = {"tokenizer": ROBERTA, "split_text_to_tokenize": True, "chunk_len_to_split": 2}

    assert decode(bench.run(texts("one two"), **keys).stream(), ROBERTA) == "<s>one<s> two</s>"
    assert (
        decode(bench.run(remove_bos_in_chunks=True, **keys).stream(), ROBERTA) == "<s>one two</s>"
    )


def test_long_documents_can_be_left_out_instead_of_folded(bench):
    output = bench.run(texts("a b", "a " * 99), use_vsl=True, fold_long_doc=False)

    assert output.skipped == {"longer than max_seq_length": 1}


def test_whole_examples_stay_whole(bench):
    records = [{"prompt": f"Q{n}", "completion": text[:40]} for n, text in enumerate(DOCUMENTS)]

    output = bench.run(records, use_vsl=True, sep_token="\t", max_seq_length=128, **PAIRS)

    examples = [part for text in output.marked() for part in text.split(f"{EOS}⟧")[:-1]]
    assert sorted(examples) == sorted("{prompt}\t⟦{completion}".format(**r) for r in records)
    assert output.stats["num_pad_tokens"] < 0.15 * output.stats["num_tokens"]


@pytest.mark.parametrize("keys", [{}, {"shuffle": True}, {"token_limit": 20_000, "shuffle": True}])
def test_output_does_not_depend_on_processes(bench, small_units, keys):
    bench.add("data.jsonl", texts(*DOCUMENTS))

    one, three = (bench.run(processes=count, short_seq_prob=0.1, **keys) for count in (1, 3))

    assert len([*one.path.glob("*.h5")]) > 1
    assert rows(one) == rows(three)
    assert one.stats == three.stats


def test_shuffling_mixes_all_units_by_its_seed(bench, small_units):
    plain = rows(bench.run(texts(*DOCUMENTS)))
    first, second = (rows(bench.run(shuffle=True, shuffle_seed=seed)) for seed in (1, 2))

    assert sorted(first) == sorted(second) == sorted(plain)
    assert first != second
    assert abs(np.corrcoef([*map(plain.index, first)], range(len(plain)))[0, 1]) < 0.15


def test_a_token_limit_keeps_the_first_samples(bench, small_units):
    plain = rows(bench.run(texts(*DOCUMENTS)))

    output = bench.run(token_limit=300 * 64 + 5, processes=2)

    assert rows(output) == plain[:300]
    assert output.stats["num_tokens"] == 300 * 64


def test_splits_share_out_whole_records(bench):
    contexts = {"MSL_List": [32, "1K"], "split_fractions": ["1/2", 0.5]}
    splits = {
        "train": {"split_fraction": 0.8, "context_splits": contexts},
        "val": {"split_fraction": 0.2},
    }

    output = bench.run(texts(*DOCUMENTS), data_splits=splits)

    parts = [output / folder for folder in ("train/msl_32", "train/msl_1K", "val")]
    assert [part.array().shape[2] for part in parts] == [32, 1024, 64]
    assert sorted(text for part in parts for text in part.documents()) == sorted(DOCUMENTS)
    assert 60 < parts[2].stats["processed_files"] < 100
    assert (bench.run(data_splits=splits, split_seed=1) / "val").documents() != parts[2].documents()


def test_subsets_get_a_folder_each(bench):
    for name in ("code/a.jsonl", "web/deep/b.jsonl", "loose.jsonl"):
        bench.add(name, texts(name))

    output = bench.run(data={"type": "local", "source": "input", "top_level_as_subsets": True})

    assert (output / "web").documents() == ["web/deep/b.jsonl"]
    assert output.stats["folders"] == {"code": 1, "web": 1}
    assert output.stats["input_files_passed_over"]["examples"] == ["loose.jsonl"]
    with pytest.raises(Invalid, match="subset 'wbe'"):
        bench.run(data={"type": "local", "source": "input", "subsets": ["code", "wbe"]})


def test_parquet_is_unshifted_and_loads_as_a_dataset(bench):
    record = [
        {
            "type": "prompt",
            "content": [{"a": "One"}, {"b": " two"}],
            "semantic_attention_mask": [1, 0],
        },
        {"type": "completion", "content": [{"text": " three"}]},
    ]
    keys = {"mode": "finetuning", "output_format": "parquet", "sep_token": None, **REGIONS}
    ids = compiled(GPT2).encode(f"One two three{EOS}").ids
    row = {"input_ids": ids, "attention_mask": [1, 0, 1, 1], "labels": [-100, -100, *ids[2:]]}

    assert table(bench.run([record] * 2, **keys), split="train").to_list() == [row] * 2
    assert table(bench.run(use_vsl=True, **keys), split="train").to_list() == [
        {name: values * 2 for name, values in row.items()}
        | {"position_ids": [0, 1, 2, 3] * 2, "seq_lengths": [4, 4]}
    ]


def test_parquet_holds_every_token_once_in_its_split(bench, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_TOKENS", 1000)
    splits = {"train": {"split_fraction": 1}}

    loaded = table(bench.run(texts(*DOCUMENTS), output_format="parquet", data_splits=splits))

    assert [token for ids in loaded["train"]["input_ids"] for token in ids] == TOKENS
    assert {len(ids) for ids in loaded["train"]["input_ids"][:-1]} == {64}


@pytest.fixture
def images(bench):
    (bench.root / "images").mkdir()
    for name in ("a.jpg", "b.jpg"):
        (bench.root / "images" / name).touch()
    return {"is_multimodal": True, "image_dir": "images", "num_patches": 4, "max_num_img": 2}


@pytest.mark.parametrize("shuffle", [False, True])
def test_images_never_span_windows(bench, images, shuffle):
    records = [
        [{"content": [{"t": " x" * n}, {"image": "a.jpg"}, {"t": " y" * n}, {"image": "b.jpg"}]}]
        for n in range(2, 14)
    ]

    output = bench.run(records, max_seq_length=9, shuffle=shuffle, **images, **REGIONS)

    paths = output.array("img_path").astype(str)
    assert Counter(paths[paths != "None"].tolist()) == {"a.jpg": 12, "b.jpg": 12}
    for row, names, places in zip(output.array(), paths, output.array("img_data_loc"), strict=True):
        assert places[names != "None"].ravel().tolist() == np.flatnonzero(row[4]).tolist()


def test_llava_conversations(bench, images):
    def record(image, question="Look <image> here"):
        turns = [{"from": "human", "value": question}, {"from": "gpt", "value": "A cat"}]
        return {"image": image, "turns": turns}

    def run(hook, phase, **keys):
        kwargs = {"multi_turn_key": "turns", "image_key": "image", "image_token": "<image>"}
        hooked = {"read_hook": hook, "read_hook_kwargs": kwargs | {"phase": phase}}
        return bench.run(mode="finetuning", **hooked, **images, **keys)

    bench.add("data.jsonl", [record({"path": "a.jpg"}), record("gone.jpg")])
    chat = run("finetuning_llava_hook", 2, output_format="parquet")
    pair = run("finetuning_llava_hook_prompt_completion", 1)

    [row] = table(chat, split="train")
    assert decode(row["input_ids"]).startswith(f"<|im_start|>user\n{EOS * 4}Lookhere<|im_end|>")
    assert (row["img_path"], sum(row["token_modality_idx"])) == (["a.jpg"], 4)
    assert pair.marked() == [f"{EOS * 4}<|sep|>⟦A cat{EOS}⟧"]
    assert pair.skipped == {"an image that is not in image_dir": 1}
    bench.add("data.jsonl", [record("a.jpg", "<image><image>")])
    with pytest.raises(Invalid, match="only once"):
        run("finetuning_llava_hook", 2)


def test_parquet_holds_samples_with_and_without_images(bench, images, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_TOKENS", 1)
    records = [[{"content": [first, {"t": "A cat"}]}] for first in ({"t": ""}, {"image": "a.jpg"})]

    output = bench.run(records, output_format="parquet", **images, **REGIONS)

    assert list(table(output, split="train")["img_path"]) == [[], ["a.jpg"]]


def test_an_image_can_be_one_token(bench, images):
    kwargs = {"image_key": "image", "caption_key": "caption"}
    hook = {"read_hook": "finetuning_image_captions_hook", "read_hook_kwargs": kwargs}
    records = [{"image": "a.jpg", "caption": "A cat"}]

    output = bench.run(records, mode="finetuning", use_single_image_token=True, **hook, **images)

    assert output.array()[0, 0, :2].tolist() == [50257, 27]
    assert output.array("img_data_loc").tolist() == [[[0], [64]]]
