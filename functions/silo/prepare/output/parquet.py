"""Writes samples as `datasets` and TRL expect them: unshifted, unpadded, -100 where untrained."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from arro3.core import Array, DataType, RecordBatch, Table, list_array
from arro3.io import write_parquet

from silo.prepare.config import Config
from silo.prepare.tokens import (
    HIDDEN,
    ID,
    IMAGE,
    UNTRAINED,
    Sample,
    Tokens,
    example_lengths,
    positions,
)
from silo.store.flow import batched

NAME = "part-{}.parquet"
IGNORED = -100
GROUP_TOKENS = 1 << 20
BATCH_TOKENS = 1 << 15
"""Few enough that the writer's working arrays stay in the processor's cache."""


def features(config: Config) -> list[str]:
    text = ["input_ids", "attention_mask", "labels"]
    if config.is_multimodal:
        return [*text, "token_modality_idx", "img_path"]
    return [*text, "position_ids", "seq_lengths"] if config.use_vsl else text


def write(path: Path, samples: Sequence[Sample], config: Config, length: int, pad_id: int) -> int:
    total = sum(len(sample.tokens) for sample in samples)
    per_batch, per_group = (max(n * len(samples) // total, 1) for n in (BATCH_TOKENS, GROUP_TOKENS))
    batches = [_batch(members, config) for members in batched(samples, per_batch)]
    write_parquet(
        Table.from_batches([batch for batch, _ in batches]),
        path,
        compression="zstd(1)",
        dictionary_enabled=False,
        max_row_group_size=per_group,
    )
    return sum(trained for _, trained in batches)


def _batch(samples: Sequence[Sample], config: Config) -> tuple[RecordBatch, int]:
    tokens = np.concatenate([sample.tokens for sample in samples])
    sizes = [len(sample.tokens) for sample in samples]
    trained = tokens & UNTRAINED == 0
    columns = [
        _lists(tokens & ID, sizes),
        _lists((tokens & HIDDEN == 0).view(np.int8), sizes),
        _lists(np.where(trained, tokens & ID, IGNORED), sizes),
    ]
    if config.is_multimodal:
        paths = Array([image for sample in samples for image in sample.images], DataType.string())
        columns.append(_lists((tokens & IMAGE != 0).view(np.int8), sizes))
        columns.append(_lists(paths, [len(sample.images) for sample in samples]))
    elif config.use_vsl:
        lengths = [example_lengths(sample.tokens) for sample in samples]
        joined = np.concatenate(lengths, dtype=np.int32)
        columns.append(_lists(positions(joined).astype(np.int32), sizes))
        columns.append(_lists(joined, [*map(len, lengths)]))
    return RecordBatch.from_arrays(columns, names=features(config)), int(np.count_nonzero(trained))


def _lists(values: Tokens | Array, sizes: list[int]) -> Array:
    offsets = Array.from_numpy(np.cumsum([0, *sizes], dtype=np.int32))
    return list_array(offsets, values if isinstance(values, Array) else Array.from_numpy(values))
