"""Damaged and forged packs and manifests are refused in words, in little memory, in place."""

import msgspec
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from silo.model.errors import Damaged, Invalid
from silo.store import merge
from silo.store.chunks import Chunk, digest
from silo.store.manifest import MAX_SHARD_BYTES, write_shard
from silo.store.writer import PACK_HEADER
from tests.faults import hostile
from tests.faults.hostile import RAW, SQUEEZED, Forged, lines, link
from tests.support.trees import MIB, read_tree

WRITERS = pytest.mark.parametrize("writer", [hostile.fill, hostile.fetch])


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("silo.store.disk.sync", lambda folder: None)


@WRITERS
def test_the_sample_that_is_damaged_below_is_sound(writer, tmp_path):
    writer(Forged(), tmp_path)
    assert read_tree(tmp_path) == {"a": b"abc", "b/c": hostile.TEXT, "b/d": b"abc"}


@WRITERS
@pytest.mark.parametrize("rows", hostile.FORGERIES.values(), ids=hostile.FORGERIES)
def test_a_forged_manifest_is_refused(writer, rows):
    assert isinstance(hostile.write_to_disk(Forged(lines(rows)), writer), Damaged | Invalid)


@pytest.mark.parametrize(
    "shard",
    [
        lambda: hostile.squeezed(b" " * MIB, 1024),
        lambda: hostile.squeezed(b'["a","dir",0]\n' * (MIB // 14), MAX_SHARD_BYTES // MIB - 1),
        lambda: hostile.squeezed(b'["a","dir",0]' * (MIB // 13), MAX_SHARD_BYTES // MIB - 1),
        lambda: zstandard.compress(b'["a","dir",0,0,"","",0,0,"","","",' + b"[" * MIB),
    ],
    ids=["a gigabyte", "millions of lines", "millions on one line", "deep nesting"],
)
def test_a_shard_that_is_a_bomb_is_refused(shard):
    silo = Forged(shard=shard())
    with hostile.memory_below(2.5 * MAX_SHARD_BYTES), pytest.raises(Damaged):
        list(silo.manifest().chunks())


@pytest.mark.parametrize("declared", [True, False])
def test_a_chunk_that_is_a_bomb_is_refused(declared):
    frame = hostile.squeezed(bytes(MIB), 1024, declared)
    row = ["a", "file", MIB, 0, digest(bytes(MIB)), "pack", len(PACK_HEADER), len(frame)]
    with hostile.memory_below(8 * MIB):
        assert isinstance(hostile.write_to_disk(Forged(lines([row]), PACK_HEADER + frame)), Damaged)


def test_parts_that_all_overlap_cannot_fill_the_sealer(monkeypatch):
    monkeypatch.setattr(merge, "MAX_WAITING_BYTES", MIB)
    work = {}
    parts = [[f"a{n}", *(f"z{m:03}-{n}" for m in range(100))] for n in range(100)]
    shards = [write_shard([Chunk(p, "file", 0) for p in part], work.__setitem__) for part in parts]
    assert len(list(merge.merged(shards[:10], work.__getitem__))) == 1010
    with pytest.raises(Invalid, match="out of order"):
        list(merge.merged(shards, work.__getitem__))


def test_every_flipped_bit_and_every_cut_of_a_pack_is_noticed_or_harmless():
    pack, start = hostile.PACK, len(PACK_HEADER)
    flips = [(at, 1 << bit) for at in range(start, len(pack)) for bit in range(8)]
    for at, bit in flips:
        hostile.read_in_memory(Forged(pack=pack[:at] + bytes([pack[at] ^ bit]) + pack[at + 1 :]))
    for end in range(len(pack)):
        assert isinstance(hostile.write_to_disk(Forged(pack=pack[:end])), Damaged)


def edited(data):
    def edit(changes):
        result = data
        for at, count, new in changes:
            result = result[:at] + new + result[at + count :]
        return result

    change = st.tuples(st.integers(0, len(data)), st.integers(0, 4), st.binary(max_size=4))
    return st.lists(change, max_size=3).map(edit)


names = st.lists(st.sampled_from([*"aaabbc", "..", ".", "", "a.b"]), min_size=1, max_size=3).map(
    "/".join
)
numbers = st.sampled_from([-1, 0, 1, 3, 8, MIB, MIB + 1, 1 << 40, 1 << 61, 1 << 64])
values = st.recursive(st.none() | numbers | names, lambda inner: st.lists(inner, max_size=2))
sound_rows = st.one_of(
    st.builds(lambda path, rest: [path, "file", *rest], names, st.sampled_from([RAW, SQUEEZED])),
    st.builds(lambda path: [f"{path}/", "dir", 0], names),
    st.builds(link, names, names),
)
rows = sound_rows | st.builds(
    lambda row, at, value: [*row[:at], value, *row[at + 1 :]],
    sound_rows,
    st.integers(1, 10),
    numbers | values,
)


@WRITERS
@settings(max_examples=150)
@given(st.lists(rows, max_size=4))
def test_any_lines_stay_inside_their_folder(writer, rows):
    silo = Forged(lines(sorted(rows, key=lambda row: row[0])))
    hostile.read_in_memory(silo)
    hostile.write_to_disk(silo, writer)


@settings(max_examples=100)
@given(edited(hostile.SOUND), edited(hostile.PACK), edited(zstandard.compress(hostile.SOUND)))
def test_any_edit_of_the_bytes_is_noticed_or_harmless(text, pack, shard):
    for silo in (Forged(text), Forged(pack=pack), Forged(shard=shard)):
        hostile.read_in_memory(silo)


@settings(max_examples=100)
@given(st.sampled_from(["format", "files", "content", "shards"]), values)
def test_any_edit_of_the_index_is_noticed_or_harmless(field, value):
    hostile.read_in_memory(Forged(index=lambda sound: msgspec.json.encode(sound | {field: value})))
