"""Every format, whole and cut into units, sound and damaged."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from silo.model.errors import Invalid
from silo.prepare.input import json_records, streams, units
from tests.prepare.kit import EOS, PAIRS, jsonl, texts

DOCUMENTS = [f"Entry {n}, “é” ]; {'word ' * (n % 40)}end" for n in range(600)]
RECORDS = [{"id": n, "text": text} for n, text in enumerate(DOCUMENTS)]
LINES = jsonl(RECORDS)
BOM = b"\xef\xbb\xbf"


def parquet(rows):
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), data, row_group_size=30, compression="none")
    return data.getvalue()


def table(delimiter, header=("id", "text")):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *enumerate(DOCUMENTS)])
    return text.getvalue().encode()


def archive(**members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


FILES = {
    "plain.jsonl": LINES,
    "windows.JSONL": BOM + LINES.replace(b"\n", b"\r\n\r\n").rstrip(),
    "python.jsonl": jsonl(record | {"score": float("nan")} for record in RECORDS),
    "a.jsonl.gz": gzip.compress(LINES),
    "a.json.gz": gzip.compress(LINES),
    "a.jsonl.bz2": bz2.compress(LINES),
    "a.jsonl.xz": lzma.compress(LINES),
    "frames.jsonl.zst": zstandard.compress(LINES[:999]) + zstandard.compress(LINES[999:]),
    "a.jsonl.zst.tar": archive(**{"a.jsonl.zst": zstandard.compress(LINES)}),
    "lines.json": LINES,
    "array.json": json.dumps(RECORDS).encode(),
    "indented.json": BOM + json.dumps(RECORDS, indent=2, ensure_ascii=False).encode(),
    "a.parquet": parquet(RECORDS),
    "a.csv": table(","),
    "spaced.csv": b"id, text\n" + table(",").partition(b"\n")[2].replace(b',"', b', "'),
    "a.tsv": table("\t"),
    "excel.csv": BOM + b"Export of 1 May;\r\n\r\n" + table(";", ("ID", " Text")) + b";\r\n",
    "a.txt": "\n\n".join(DOCUMENTS).encode(),
    "a.fasta": "".join(f">name\n{text[:3]}\n{text[3:]}\n" for text in DOCUMENTS).encode(),
}


@pytest.fixture(autouse=True)
def small_units(monkeypatch):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 8 << 10)
    monkeypatch.setattr(units, "SCANNED_PIECE_BYTES", 1 << 10)
    monkeypatch.setattr(json_records, "BLOCK_BYTES", 100)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)


def documents(output):
    """Across units, where `Output.documents` follows one stream."""
    text = "".join(output.marked()).replace("⟦", "").replace("⟧", "")
    return text.split(EOS)[:-1]


@pytest.mark.parametrize("name", FILES)
def test_every_record_is_read_once(bench, name):
    bench.add(name, FILES[name])

    output = bench.run(pack_sequences=False)

    assert documents(output) == DOCUMENTS
    assert (output.stats["processed_files"], output.skipped) == (600, {})


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", LINES + b"{broken\n", r"a.jsonl, line 601: it is not a line of JSON"),
        ("a.jsonl", LINES + b'{"text": ["a"]}', r"line 601: its 'text' is list"),
        ("a.jsonl", LINES + b'{"body": "a"}', r"line 601: it has no 'text' field \(it has 'body'"),
        ("a.jsonl", LINES + b'{"text": null}', r"line 601: its 'text' is null"),
        ("a.jsonl", b'{"text": "\\ud83d"}', r"line 1: its text holds half of a surrogate"),
        ("a.jsonl", b"\n7\n", r"line 2: it is int"),
        ("a.jsonl", b"[" * 100_000, r"line 1: it is not a line of JSON"),
        ("a.jsonl", LINES.decode().encode("utf-16"), r"UTF-16"),
        ("a.txt", b"fine\ncaf\xe9\n", r"line 2: it is not UTF-8"),
        ("a.csv", b'id,text\n1,"two\nlines"\n2,a,b\n', r"line 4: it has 3 cells under 2"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', r"line 2 is broken"),
        ("a.csv", b"id,body\n1,a\n", r"no header row names 'text'"),
        ("a.csv", b"kind,body\nimage,a\ntext,b\ntext,c\n", r"no header row names 'text'"),
        ("a.json", FILES["indented.json"][:-1], r"JSON from line \d+ is broken"),
        ("a.fasta", b"ACGT\n", r"before any '>'"),
        ("a.jsonl.gz", FILES["a.jsonl.gz"][:-20], r"a.jsonl.gz is damaged"),
        ("a.jsonl.gz", LINES, r"a.jsonl.gz is damaged"),
        ("a.jsonl.zst", FILES["frames.jsonl.zst"][:-20], r"ends early"),
        ("a.jsonl.zst.tar", archive(notes=b"x"), r"it holds 'notes'"),
        ("a.parquet", FILES["a.parquet"][:-20], r"cut short"),
        ("a.parquet", b"PAR1" + bytes(900) + FILES["a.parquet"][904:], r"Parquet is damaged"),
        ("a.parquet", parquet([*RECORDS[:599], {"text": None}]), r"row 600: its 'text' is null"),
        ("a.parquet", parquet([{"text": float("nan")}]), r"row 1: its 'text' is float"),
        ("a.docx", b"", r"no input to read, only 'a.docx'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_fails_by_name_and_leaves_no_output(bench, name, data, message):
    bench.add(name, data)

    with pytest.raises(Invalid, match=message):
        bench.run(output_dir="output")
    assert not (bench.root / "output").exists()


def test_skipping_spares_the_good_records(bench):
    bench.add("a.jsonl", LINES + b'{broken\n{"text": {}}\n{"text": null}\n' + LINES)

    output = bench.run(skip_bad_records=True, pack_sequences=False)

    assert documents(output) == DOCUMENTS * 2
    assert output.skipped == {"unreadable": 1, "bad record": 1, "a missing field": 1}
    assert output.stats["skipped"]["unreadable"]["examples"][0].startswith(
        "input/a.jsonl, line 601"
    )
    with pytest.raises(Invalid, match="line 602"):
        bench.run(UNSAFE_skip_jsonl_decoding_errors=True)


def test_losing_over_a_twentieth_fails_unless_allowed(bench):
    assert bench.run(texts("a") * 900 + texts("") * 100).skipped == {"no text": 100}
    assert bench.run(texts("a") * 1900 + texts("") * 100).skipped == {"no text": 100}
    with pytest.raises(Invalid, match=r"(?s)101 of 2,000 .*max_skipped_fraction: 0.06"):
        bench.run(texts("a") * 1899 + texts("") * 101)
    assert bench.run(max_skipped_fraction=0.06).skipped == {"no text": 101}


def test_a_wrong_field_name_fails_even_when_skipping(bench):
    with pytest.raises(Invalid, match=r"(?s)No samples.*no 'text' field.*it has 'body'"):
        bench.run([{"body": "a"}], skip_bad_records=True)


def test_a_field_that_no_record_has_fails_though_the_hook_can_do_without(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root)
    (bench.root / "titled.py").write_text(
        "def read(record, title_key, **_):\n"
        "    return [{'content': [{'title': record[title_key]}, {'text': record['text']}]}]"
    )
    rows = [{"text": "a"}, {"text": "b", "title": "B ", "notes": '[{"by": "c"}]'}]

    def run(**kwargs):
        return bench.run(rows, read_hook="titled:read", read_hook_kwargs=kwargs)

    assert run(title_key="title", author_key="by").documents() == ["a", "B b"]
    with pytest.raises(Invalid, match="No record has the field 'titel'"):
        run(title_key="titel")


def test_numbers_and_dates_are_text(bench):
    output = bench.run([{"prompt": "2024-01-02", "completion": 7}], sep_token="\n", **PAIRS)

    assert output.marked() == [f"2024-01-02\n⟦7{EOS}⟧"]


def test_files_are_read_in_order_and_the_rest_are_listed(bench):
    for name in ("b.jsonl", "a/z.jsonl", ".copies/b.jsonl", "README.md", "test.jsonl"):
        bench.add(name, texts(name))
    (bench.input / "a/loop").symlink_to(bench.input)

    output = bench.run(data={"source": "input", "exclude": "test*"}, output_dir="input/out")

    assert output.documents() == ["a/z.jsonl", "b.jsonl"]
    assert output.stats["input_files_passed_over"]["examples"] == [".copies/b.jsonl", "README.md"]


def test_metadata_files_list_the_input(bench):
    for name in "abc":
        bench.add(f"{name}.jsonl", texts(name))
    (bench.root / "one").write_bytes(b"input/c.jsonl\r\n\r\n")
    (bench.root / "two").write_bytes(b"input/a.jsonl")

    assert bench.run(metadata_files="one, two").documents() == ["a", "c"]


def test_a_subset_cannot_lead_out_of_the_output(bench):
    bench.add("a.jsonl", texts("a"))
    (bench.root / "one").write_text(f"../{bench.root.name}/input/a.jsonl")

    with pytest.raises(Invalid, match="outside the output folder"):
        bench.run(metadata_files="one", data={"type": "local", "top_level_as_subsets": True})


@pytest.mark.parametrize("streaming", [False, True])
def test_load_dataset_gets_every_extra_key(bench, streaming):
    bench.add("a.psv", b"text|n\none|1\ntwo|2\n")
    options = {
        "data_files": "input/a.psv",
        "sep": "|",
        "cache_dir": "cache",
        "streaming": streaming,
    }
    data = {"type": "huggingface", "source": "csv", "split": "train", "token": "hf_secret"}

    output = bench.run(data=data | options)

    assert output.documents() == ["one", "two"]
    assert "hf_secret" not in json.dumps(output.params)


def test_commas_are_text_in_a_tsv_of_one_column(bench):
    bench.add("a.tsv", b"text\nYes, please\n")

    assert bench.run().documents() == ["Yes, please"]
