import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silo.model.errors import Conflict, Damaged, Invalid, SiloError
from silo.store.chunks import Chunk, digest, place
from silo.store.compare import compared
from silo.store.manifest import Manifest, write_manifest, write_shard
from silo.store.merge import merged
from silo.store.reader import read_in_order
from silo.store.tree import TreeWriter
from tests.store.memory import Memory
from tests.support.trees import MIB, noise, read_tree

sizes = st.sampled_from([0, 1, 300, MIB - 1, MIB, MIB + 1, 2 * MIB + 5])
contents = st.builds(
    lambda size, text: (b"ab" * size)[:size] if text else noise(size), sizes, st.booleans()
)
paths = st.from_regex(r"([ab.-]x/){0,2}[cé猫 ]{1,2}", fullmatch=True)


@given(st.dictionaries(paths, contents, min_size=1, max_size=6))
def test_any_tree_comes_back_the_same(objects):
    silo = Memory()
    manifest = silo.store(objects)
    with tempfile.TemporaryDirectory() as folder:
        TreeWriter(Path(folder), silo).write(manifest.chunks())
        assert read_tree(folder) == objects
    streamed = b"".join(data for _, data in read_in_order(silo, manifest.chunks()))
    assert streamed == b"".join(objects[path] for path in sorted(objects))
    assert Memory().store(objects).name == manifest.name


@given(
    st.lists(
        st.tuples(st.text("abc", min_size=1, max_size=3), st.integers(0, 4)),
        unique_by=lambda t: t[0],
    )
)
def test_parts_merge_into_order_however_they_overlap(rows):
    work = {}
    parts = [sorted(path for path, part in rows if part == number) for number in range(5)]
    shards = [
        write_shard([Chunk(p, "file", 0) for p in part], work.__setitem__) for part in parts if part
    ]
    chunks = list(merged(shards, work.__getitem__))
    assert list(map(place, chunks)) == sorted((path, 0) for path, _ in rows)


trees = st.dictionaries(
    st.sampled_from("abcd"),
    st.lists(st.sampled_from([b"x" * MIB, b"y" * MIB]), max_size=3).map(b"".join),
    min_size=1,
)


@given(trees, trees)
def test_each_file_that_differs_is_told_once(old, new):
    pairs = compared(Memory().store(old).chunks(), Memory().store(new).chunks())
    told = [((after or before).path, change) for before, after, change in pairs if change]
    assert told == [
        (path, "added" if path not in old else "removed" if path not in new else "changed")
        for path in sorted(old | new)
        if old.get(path) != new.get(path)
    ]


def test_a_second_write_fetches_only_what_is_wrong(tmp_path):
    silo, objects = Memory(), {"big": noise(3 * MIB), "small": b"abc", "whole": b"def"}
    manifest = silo.store(objects)
    TreeWriter(tmp_path, silo).write(manifest.chunks())
    with open(tmp_path / "big", "r+b") as file:
        file.write(b"damage")
    (tmp_path / "small").write_bytes(b"abd")
    again = TreeWriter(tmp_path, silo)
    again.write(manifest.chunks())
    assert (read_tree(tmp_path), again.bytes_fetched) == (objects, MIB + 3)


@pytest.mark.parametrize("data", [noise(5000), b"text " * 1000], ids=["raw", "compressed"])
def test_a_flipped_bit_is_caught_and_names_the_file(tmp_path, data):
    silo = Memory()
    manifest = silo.store({"a.bin": data})
    [chunk] = manifest.chunks()
    silo[chunk.pack] = silo[chunk.pack][:-1] + bytes([silo[chunk.pack][-1] ^ 1])
    with pytest.raises(Damaged, match=r"a\.bin"):
        TreeWriter(tmp_path, silo).write(manifest.chunks())
    assert read_tree(tmp_path) == {}


@pytest.mark.parametrize(
    "chunks",
    [
        [Chunk("../out", "file", 0)],
        [Chunk("/etc/out", "file", 0)],
        [Chunk("b", "file", 0), Chunk("a", "file", 0)],
        [Chunk("a", "file", 2 * MIB)],
        [Chunk("a/b", "link", 0, target="../../etc")],
        [Chunk("a/b", "link", 0, target="c/../..")],
        [Chunk("a", "link", 0, target="b"), Chunk("a.x", "file", 0), Chunk("a/out", "file", 0)],
    ],
)
def test_what_is_not_one_whole_tree_is_refused(chunks):
    with pytest.raises((Damaged, Invalid)):
        write_manifest(chunks, {}.__setitem__)


def test_a_later_format_asks_for_an_upgrade():
    index = b'{"format": 2}'
    with pytest.raises(SiloError, match="Upgrade Silo"):
        Manifest(digest(index), lambda name: index)


def test_a_disk_that_folds_case_fails_naming_both(tmp_path, monkeypatch):
    silo, exists = Memory(), os.path.exists
    manifest = silo.store({"Dog.png": b"1", "dog.png": b"2"})
    monkeypatch.setattr(os.path, "exists", lambda path: exists(str(path).replace("É", "é")))
    with pytest.raises(Conflict, match=r"'Dog.png' and 'dog.png'"):
        TreeWriter(tmp_path, silo).write(manifest.chunks())
