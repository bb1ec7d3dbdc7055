"""Writes samples in the HDF5 layout that Cerebras's loaders read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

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

NAME = "output_chunk_{}.h5"
LEVEL = 0
"""ISA-L's lightest compression: twice as fast as the next, for files a sixth larger."""
BLOCK_TOKENS = 1 << 15
"""Few enough to stay in the processor's cache from first touch to compression."""


def features(config: Config) -> list[str]:
    if config.is_multimodal:
        return ["text_input_ids", "loss_mask", "labels", "key_padding_mask", "token_modality_idx"]
    text = ["input_ids", "attention_mask", "labels"]
    return [*text, "attention_span", "position_ids"] if config.use_vsl else text


def write(path: Path, samples: Sequence[Sample], config: Config, length: int, pad_id: int) -> int:
    count, trained, index = len(samples), 0, 0
    block = np.empty((max(BLOCK_TOKENS // length, 1), len(features(config)), length), np.int32)
    with h5py.File(path, "w", locking=False) as file:
        file.attrs["n_examples"] = count
        data = _chunked(file, "data", (count, *block.shape[1:]), np.int32)
        # Text has no row for attention, so it goes beside `data`. Unwritten chunks read as zeros.
        beside = not config.is_multimodal
        hidden = _chunked(file, "key_padding_mask", (count, length), np.int8) if beside else None
        for members in batched(samples, len(block)):
            rows = block[: len(members)]
            masks = _fill(rows, members, config, pad_id)
            trained += int(np.count_nonzero(rows[:, 1]))
            if config.inverted_mask:
                rows[:, 1] ^= 1
            for row, mask, masked in zip(rows, masks, masks.any(axis=1), strict=True):
                data.write_direct_chunk((index, 0, 0), isal_zlib.compress(row, LEVEL))
                if masked and hidden is not None:
                    hidden.write_direct_chunk((index, 0), isal_zlib.compress(mask, LEVEL))
                index += 1
        if config.is_multimodal:
            _write_images(file, samples, config, length)
    return trained


def _chunked(file: h5py.File, name: str, shape: tuple[int, ...], dtype: type) -> Any:
    return file.create_dataset(name, shape, dtype, chunks=(1, *shape[1:]), compression="gzip").id


def _fill(rows: Tokens, samples: Sequence[Sample], config: Config, pad_id: int) -> Any:
    """Returns which positions are hidden or padding."""
    inputs, labels = rows[:, 0], rows[:, 2]
    for index, (tokens, _) in enumerate(samples):
        used = len(tokens) - 1
        inputs[index, :used], labels[index, :used] = tokens[:-1], tokens[1:]
        if used < rows.shape[2]:
            rows[index, 0:3:2, used:] = pad_id | UNTRAINED | HIDDEN
        if config.use_vsl:
            lengths = example_lengths(tokens[:-1])
            rows[index, 3:, used:] = 0
            rows[index, 4, :used] = counted = positions(lengths)
            rows[index, 3, :used] = np.repeat(lengths, lengths) - 1 - counted
    rows[:, 1] = labels & UNTRAINED == 0
    hidden = inputs & HIDDEN != 0
    if config.is_multimodal:
        rows[:, 3], rows[:, 4] = hidden, inputs & IMAGE != 0
    inputs &= ID
    labels &= ID
    return hidden


def _write_images(file: h5py.File, samples: Sequence[Sample], config: Config, length: int) -> None:
    slots, patches = config.max_num_img, config.image_length
    paths = [[*sample.images, *["None"] * (slots - len(sample.images))] for sample in samples]
    file.create_dataset("img_path", data=paths, dtype=h5py.string_dtype())
    file["has_img"] = np.array([[bool(sample.images)] for sample in samples])
    located = _chunked(file, "img_data_loc", (len(samples), slots, patches), np.int32)
    for index, sample in enumerate(samples):
        places = np.full(slots * patches, length, np.int32)
        found = np.flatnonzero(sample.tokens & IMAGE)
        places[: len(found)] = found
        located.write_direct_chunk((index, 0, 0), isal_zlib.compress(places, LEVEL))
