"""Feeds any bytes to the readers that we wrote. The property tests and the fuzzer share this."""

import io
import os
import stat
import tempfile
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import zstandard

from silo.client.download import download
from silo.model.errors import Damaged, SiloError
from silo.store.chunks import CHUNK_BYTES, digest
from silo.store.manifest import Manifest
from silo.store.reader import read_in_order
from silo.store.tree import TreeWriter
from silo.store.writer import PACK_HEADER

TEXT = b"words " * 50
FRAME = zstandard.compress(TEXT)
PACK = PACK_HEADER + b"abc" + FRAME
RAW = [3, 0, digest(b"abc"), "pack", len(PACK_HEADER), 3]
SQUEEZED = [len(TEXT), 0, digest(TEXT), "pack", len(PACK_HEADER) + 3, len(FRAME)]
"""What follows the path and the kind in a sound line."""


def link(path, target):
    return [path, "link", 0, 0, "", "", 0, 0, "", target]


def lines(rows):
    return b"".join(msgspec.json.encode(row) + b"\n" for row in rows)


SOUND = lines(
    [["a", "exec", *RAW], ["b/c", "file", *SQUEEZED], link("b/d", "../a"), ["e/", "dir", 0]]
)

FORGERIES = {
    "parent": [["../x", "file", *RAW]],
    "parent, further in": [["a/../../x", "file", *RAW]],
    "parent as a folder": [["../x/", "dir", 0]],
    "absolute": [["/x", "file", *RAW]],
    "no name": [["", "file", *RAW]],
    "NUL": [["a\0/x", "file", *RAW]],
    "long name": [["x" * 256, "file", *RAW]],
    "link out": [link("a", "..")],
    "link to the root": [link("a", "/")],
    "link out through a link": [link("a/b", ".."), link("c", "a/b/..")],
    "long link": [link("a", "x/" * 3000)],
    "file through a link": [link("a", "."), ["a/x", "file", *RAW]],
    "file over a link": [link("a", "b"), ["a", "file", *RAW]],
    "device": [["a", "char", 0]],
    "huge size": [["a", "file", 1 << 61, *RAW[1:]]],
    "missing chunks": [["a", "file", 1 << 30, *RAW[1:]]],
    "negative size": [["a", "file", -1]],
    "huge stored size": [["a", "file", *RAW[:-1], 1 << 61]],
    "far position": [["a", "file", *RAW[:-2], 1 << 61, 3]],
    "wrong hash": [["a", "file", 3, 0, digest(b"abd"), *RAW[3:]]],
}


class Forged(dict):
    """A silo whose objects match their names, so that only their content can give them away."""

    gap = 0

    def __init__(self, text=SOUND, pack=PACK, *, shard=None, index=None):
        self.pack = pack
        first = {"hash": self._put(shard or zstandard.compress(text)), "path": "", "offset": 0}
        counts = dict.fromkeys(("files", "bytes", "stored", "folders"), 1)
        sound = {"format": 1, "content": "", **counts, "shards": [first]}
        self.name = self._put(index(sound) if index else msgspec.json.encode(sound))

    def manifest(self):
        return Manifest(self.name, lambda name: self.get(name, b""))

    def expect(self, spans):
        pass

    @contextmanager
    def open(self, span):
        if span.end > len(self.pack):
            raise Damaged("the pack is cut short.")
        yield io.BytesIO(self.pack[span.start : span.end])

    def _put(self, data):
        self[digest(data)] = data
        return digest(data)


def fill(silo, folder):
    TreeWriter(folder, silo).write(silo.manifest().chunks())


def fetch(silo, folder):
    download(silo.manifest().chunks, silo, folder, True, lambda done, total: None)


def read_in_memory(silo):
    """Raises unless the readers refuse in words, or give only bytes that match their hash."""
    with suppress(SiloError):
        silo.manifest().at([("a", 0), ("z", CHUNK_BYTES)])
        list(silo.manifest().starting_at("b"))
    with suppress(SiloError):
        for chunk, data in read_in_order(silo, silo.manifest().chunks()):
            assert len(data) == chunk.length
            assert not data or digest(data) == chunk.hash


def write_to_disk(silo, writer=fill):
    """Returns the refusal, if any. Raises if anything is made, changed or linked to outside."""
    with tempfile.TemporaryDirectory() as name:
        around = Path(name).resolve()
        tree, refusal = around / "out" / "tree", None
        tree.mkdir(parents=True)
        try:
            writer(silo, tree)
        except SiloError as error:
            refusal = error
        assert (os.listdir(around), os.listdir(tree.parent)) == (["out"], ["tree"])
        for folder, folders, files in os.walk(tree):
            for path in (os.path.join(folder, name) for name in folders + files):
                assert Path(os.path.realpath(path)).is_relative_to(tree)
                assert not os.lstat(path).st_mode & (stat.S_ISUID | stat.S_ISGID)
        return refusal


def squeezed(block, times, declared=False):
    """A small zstd frame of `block` many times over."""
    stream = zstandard.ZstdCompressor(1).compressobj(len(block) * times if declared else -1)
    return b"".join(stream.compress(block) for _ in range(times)) + stream.flush()


@contextmanager
def memory_below(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()
