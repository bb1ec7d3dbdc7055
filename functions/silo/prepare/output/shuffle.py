"""Shuffles any number of samples in bounded memory.

Units write their samples to spills, each in a random order. Then each mix takes an equal
slice of every spill and permutes what it got.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import msgspec
import numpy as np
from msgspec import Struct

from silo.prepare.tokens import Sample
from silo.store.flow import ahead

NAME = "spill_{}.bin"
READERS = 8
_OFFSET = np.dtype("<u8")
_TOKEN = np.dtype("<i4")
_rows = msgspec.msgpack.Decoder(tuple[bytes, list[str]])

ReadRange = Callable[[str, int, int], bytes]
"""Takes a spill's path, an offset and a length."""


class Mix(Struct):
    """The work of shuffling the `index`th of `count` shares of a folder."""

    folder: str
    length: int
    index: int
    count: int
    spills: list[tuple[str, int]]
    """The path of each, and how many samples it holds."""


def permuted(samples: Sequence[Sample], seed: str) -> list[Sample]:
    # Python promises the same numbers in every release for `random` alone, not for `shuffle`.
    random = Random(seed).random
    return sorted(samples, key=lambda _: random())


def write_spill(path: Path, samples: Sequence[Sample], seed: str) -> None:
    """A table of where each sample starts, and then the samples."""
    rows = [
        msgspec.msgpack.encode((tokens.astype(_TOKEN, copy=False).data, images))
        for tokens, images in permuted(samples, seed)
    ]
    table = np.cumsum([_OFFSET.itemsize * (len(rows) + 1), *map(len, rows)], dtype=_OFFSET)
    with path.open("wb") as file:
        file.writelines([table.tobytes(), *rows])


def gather(mix: Mix, read: ReadRange, seed: int) -> list[Sample]:
    def share(spill: tuple[str, int]) -> list[Sample]:
        path, total = spill
        # Each spill deals from another mix, so that small ones do not all favour the same.
        turn = (mix.index + int(Random(f"{seed}:{path}").random() * mix.count)) % mix.count
        first, last = total * turn // mix.count, total * (turn + 1) // mix.count
        if first == last:
            return []
        table = read(path, first * _OFFSET.itemsize, (last - first + 1) * _OFFSET.itemsize)
        start, *ends = np.frombuffer(table, _OFFSET).tolist()
        data = memoryview(read(path, start, ends[-1] - start))
        pairs = zip([start, *ends], ends, strict=False)
        rows = (_rows.decode(data[a - start : b - start]) for a, b in pairs)
        return [Sample(np.frombuffer(tokens, _TOKEN), images) for tokens, images in rows]

    with ThreadPoolExecutor(READERS) as pool:
        samples = [sample for part in ahead(pool, share, mix.spills, READERS) for sample in part]
    return permuted(samples, f"{seed}:{mix.folder}:{mix.index}")
