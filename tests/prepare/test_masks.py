"""Regions, their masks, and the tokens that they claim."""

import random

import ftfy
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers

from silo.model.errors import Invalid
from tests.prepare.kit import (
    BERT,
    EOS,
    GPT2,
    PAIRS,
    REGIONS,
    ROBERTA,
    SMOL,
    T5,
    compiled,
    decode,
    texts,
)

WORDS = [
    "sun",
    "flower",
    "Zürich",
    "猫",
    "🚀",
    "ﬁne",
    "e\u0301",
    "1234",
    "it's",
    "a\x04b",
    "x" * 110,
]


def regions(*contents, **masks):
    return [{"content": [{"text": text} for text in contents], **masks}]


@pytest.fixture(scope="module")
def byte_fallback(tmp_path_factory):
    """A SentencePiece BPE of Llama's kind."""
    pieces = ["<unk>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁sunflower", "▁s"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    model = models.BPE(vocabulary, [("▁", "s")], unk_token="<unk>", byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.ByteFallback()
    tokenizer.add_special_tokens(["</s>"])
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save(folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text('{"eos_token": {"content": "</s>"}}')
    return str(folder)


@pytest.mark.parametrize("name", [GPT2, SMOL, ROBERTA, T5, BERT, None])
def test_trained_tokens_are_those_of_the_trained_regions(bench, byte_fallback, name):
    name, rng, records = name or byte_fallback, random.Random(1), []
    for _ in range(150):
        parts = [" " + " ".join(rng.choices(WORDS, k=rng.randint(1, 4))) for _ in range(8)]
        weights = [0, 1, *rng.choices([0, 1], k=5), 0]
        records.append(regions(parts[0].strip(), *parts[1:], semantic_loss_weight=weights))

    output = bench.run(
        records, tokenizer=name, pack_sequences=False, max_seq_length=2048, **REGIONS
    )

    for [entry], (ids, loss) in zip(records, output.samples(), strict=True):
        pairs = zip(entry["content"], entry["semantic_loss_weight"], strict=True)
        wanted = "".join(region["text"] for region, weight in pairs if weight)
        wanted = wanted.strip() if name == byte_fallback else wanted
        trained = [token for token, weight in zip(ids, loss, strict=True) if weight]
        assert trained == compiled(name).encode(wanted, add_special_tokens=False).ids


@pytest.mark.parametrize(
    ("name", "first", "second", "trained"),
    [
        (GPT2, "Answer: ", "seven days", ["Ġdays"]),
        (SMOL, "a\x04 wonder", "ful day", ["Ġday"]),
        (T5, "Answer: ", "seven days", ["▁seven", "▁days"]),
        (T5, "ﬁne wonder", "ful day", ["▁day"]),
        (T5, "a 東", "京 day", ["▁day"]),
        (BERT, "A SNOW", "BOARDING day", ["##boarding", "day"]),
        (BERT, "a wonder", "ful day", ["day"]),
        (BERT, "a wonder", "🚀 big day", ["big", "day"]),
    ],
)
def test_a_straddling_token_belongs_to_the_earlier_region(bench, name, first, second, trained):
    record = regions(first, second, semantic_loss_weight=[0, 1])

    [(ids, loss)] = bench.run([record], tokenizer=name, **REGIONS).samples()

    found = [token for token, weight in zip(ids, loss, strict=True) if weight]
    assert compiled(name).decode_tokens(found[:-1]) == trained


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"semantic_loss_weight": [1]}, "one value for each of 2 regions"),
        ({"content": [{"text": "a", "include_tags": "false"}]}, "must be true or false"),
        ({"content": ["private"]}, "a region is .*, not str"),
        ({"semantic_drop_mask": True}, "needs a list"),
        ({"semantic_loss_mask": [1, 0.5]}, "holds 0.5"),
        ({"semantic_attention_mask": [1, "no"]}, "holds 'no'"),
        ({"semantic_loss_weights": [1, 0]}, "is no mask"),
        ({"semantic_loss_weight": [1, 0], "semantic_loss_mask": [0, 1]}, "disagree"),
    ],
)
def test_a_wrong_mask_names_its_record(bench, masks, message):
    with pytest.raises(Invalid, match=f"data.jsonl, line 2: .*{message}"):
        bench.run([regions("a", "b"), regions("a", "b", **masks)], **REGIONS)
    assert [path.name for path in bench.root.iterdir()] == ["input"]


def test_a_records_masks_override_the_configs(bench):
    content = [{"title": "One"}, {"body": " two"}, {"note": " three"}]
    records = [[{"content": content}], [{"content": content, "semantic_drop_mask": [0, 1, 0]}]]
    maps = {"semantic_drop_mask": {"note": True}, "semantic_loss_mask": {"note": 0, "image": 0}}

    output = bench.run(records, pack_sequences=False, **REGIONS, **maps)

    assert output.marked() == [f"One⟦ two{EOS}⟧"]
    assert output.skipped == {"no trained token": 1}
    assert output.stats["unused_region_names"] == ["image"]


@pytest.mark.parametrize("slip", ["secrets", "Secret", "secert"])
def test_a_mistyped_region_name_does_not_let_its_text_through(bench, slip):
    record = [{"content": [{"text": "One"}, {"secret": " two"}]}]

    with pytest.raises(Invalid, match=f"mask for '{slip}', but the region is named 'secret'"):
        bench.run([record], semantic_drop_mask={slip: True}, **REGIONS)


def test_special_tokens_are_never_doubled(bench):
    output = bench.run(texts("one", "<s>two</s>"), tokenizer=ROBERTA)

    assert decode(output.stream(), ROBERTA) == "<s>one</s><s>two</s>"


def test_truncation_keeps_the_start_token(bench):
    record = {"prompt": "one two three four five six seven", "completion": " eight"}
    rule = {"max_turn_length": 1}

    output = bench.run([record], tokenizer=ROBERTA, max_seq_length=6, truncate_to_msl=rule, **PAIRS)

    assert output.marked() == ["<s> six seven</s>⟦ eight</s>⟧"]


def test_truncation_that_leaves_nothing_to_train_is_counted(bench):
    records = [{"prompt": "a", "completion": "b c d"}]
    rule = {"truncation_mode": "keep_start", "max_turn_length": 0}

    with pytest.raises(Invalid, match="1: no trained token"):
        bench.run(records, max_seq_length=6, truncate_to_msl=rule, **PAIRS)


def test_later_prompts_keep_earlier_text(bench):
    turns = [
        ("prompt", "A"),
        ("prompt", " B"),
        ("completion", "C"),
        ("prompt", " D"),
        ("completion", "E"),
    ]
    record = [{"type": role, "content": [{"text": text}]} for role, text in turns]

    output = bench.run([record], mode="finetuning", sep_token="\n", **REGIONS)

    assert output.marked() == [f"A B\n⟦C⟧ D\n⟦E{EOS}⟧"]


def test_an_inverted_mask_flips_the_loss_row(bench):
    plain = bench.run(texts("one two three")).array()

    assert (bench.run(inverted_mask=True).array()[:, 1] == 1 - plain[:, 1]).all()


def test_sentencepiece_ids_are_the_same_for_plain_and_other_text(bench):
    rng = random.Random(4)
    bits = [*map(chr, range(128)), "  ", "\r\n", " the", "ﬁ", "<pad>"]
    documents = ["a" + "".join(rng.choices(bits, k=6)) + "z" for _ in range(2000)]

    stream = bench.run(texts(*documents), tokenizer=T5).stream()

    assert stream == [
        token for found in compiled(T5).encode_batch(documents) for token in found.ids
    ]


def test_cleaning_equals_ftfy(bench):
    rng = random.Random(2)
    bits = [
        "Ã©",
        "&amp;",
        "&#x27;",
        "&",
        "<b>",
        "\n",
        "\r\n",
        "\x1b[1m",
        "\x00",
        "ﬁ",
        "“",
        "a ",
        "\f",
    ]
    documents = ["." + "".join(rng.choices(bits, k=12)) + "." for _ in range(500)]

    output = bench.run(texts(*documents), use_ftfy=True)

    assert output.documents() == [*map(ftfy.fix_text, documents)]
