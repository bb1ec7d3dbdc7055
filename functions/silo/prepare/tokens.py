"""A token is one integer: its id in the low bits, and its masks above.

Cutting, joining and shuffling tokens therefore cannot part them from their masks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ID = (1 << 24) - 1
UNTRAINED = 1 << 24
HIDDEN = 1 << 25
IMAGE = 1 << 26
FIRST = 1 << 27
"""Starts an example that shares its sample with others."""

Tokens = NDArray[np.signedinteger[Any]]


class Sample(NamedTuple):
    """Unshifted and unpadded."""

    tokens: Tokens
    images: Sequence[str] = ()


def example_lengths(tokens: Tokens) -> Tokens:
    return np.diff(np.flatnonzero(tokens & FIRST), append=len(tokens))


def positions(lengths: Tokens) -> Tokens:
    """Counts from 0 within each of several examples that follow one another."""
    counted: Tokens = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return counted
