"""Names the files of one piece of work, writes them, and counts what went into them."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from silo.prepare.config import Config
from silo.prepare.output import shuffle
from silo.prepare.results import FolderResult, Part
from silo.prepare.tokens import FIRST, Sample
from silo.store.flow import batched

SAMPLE_OVERHEAD_BYTES = 256

Written = Callable[[str], None]
"""Is told the path of each file as soon as it is complete."""


class FileFormat(Protocol):
    """The modules `hdf5` and `parquet`."""

    NAME: str

    def features(self, config: Config) -> list[str]: ...

    def write(
        self, path: Path, samples: Sequence[Sample], config: Config, length: int, pad_id: int
    ) -> int:
        """Returns how many tokens are trained."""


def file_format(config: Config) -> FileFormat:
    """Each loads a large library, so only the wanted one is imported."""
    return import_module(f"silo.prepare.output.{config.output_format}")


def held_bytes(sample: Sample) -> int:
    return sample.tokens.nbytes + SAMPLE_OVERHEAD_BYTES


@dataclass(frozen=True)
class Writer:
    config: Config
    pad_id: int
    root: Path
    index: int
    """That of the unit or mix, which keeps its files' names apart from all others."""
    written: Written

    def write(self, samples: list[Sample], folder: str, made: FolderResult) -> None:
        config, counts, kind = self.config, made.tally.counts, file_format(self.config)
        per_file = len(samples)
        if config.write_chunk_size and samples:
            per_file = per_file * 1024 * config.write_chunk_size // sum(map(held_bytes, samples))
        for members in batched(samples, max(per_file, 1)):
            path = self._next_path(folder, kind.NAME, made)
            trained = kind.write(self.root / path, members, config, made.length, self.pad_id)
            counts["loss_valid_tokens"] += trained
            made.parts.append(Part(path, len(members)))
            self.written(path)
        used = sum(len(sample.tokens) - config.shift for sample in samples)
        counts["n_examples"] += len(samples)
        counts["non_pad_tokens"] += used
        counts["num_tokens"] += len(samples) * made.length if config.shift else used
        if config.use_vsl:
            counts["num_sequences_before_packing"] += sum(
                int(np.count_nonzero(sample.tokens & FIRST)) for sample in samples
            )

    def spill(self, samples: list[Sample], folder: str, made: FolderResult) -> None:
        if samples:
            path = self._next_path(folder, shuffle.NAME, made)
            shuffle.write_spill(self.root / path, samples, f"{self.config.shuffle_seed}:{path}")
            made.parts.append(Part(path, len(samples), sum(map(held_bytes, samples))))
            self.written(path)

    def _next_path(self, folder: str, name: str, made: FolderResult) -> str:
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        return posixpath.join(folder, name.format(f"{self.index:06}_{len(made.parts):05}"))
