"""Fits examples into samples of one length. No token is lost."""

from random import Random

import numpy as np

from silo.prepare.config import Config
from silo.prepare.tally import Skip
from silo.prepare.tokens import FIRST, IMAGE, UNTRAINED, Sample, Tokens


class Packer:
    """Takes examples one at a time, and gives back samples after each chunk of input."""

    def __init__(self, config: Config, length: int, random: Random) -> None:
        self._config, self._length, self._random = config, length, random
        self._shift = config.shift
        self._keeps_whole = config.packed or not config.pretraining
        self._pending: list[Sample] = []

    def add(self, example: Sample) -> None:
        if self._keeps_whole:
            self._pending.append(example)
            return
        config = self._config
        if config.use_vsl and not config.fold_long_doc and len(example.tokens) > self._length:
            raise Skip("longer than max_seq_length")
        images = iter(example.images)
        for window in self._windows(example.tokens, last=True)[0]:
            count = np.count_nonzero(window & IMAGE) // config.image_length if example.images else 0
            self._pending.append(Sample(window, [next(images) for _ in range(count)]))

    def take(self, *, last: bool) -> list[Sample]:
        pending, self._pending = self._pending, []
        if self._config.use_vsl:
            return _binned(pending, self._length)
        if not self._config.packed or not pending:
            return pending
        windows, rest = self._windows(np.concatenate([p.tokens for p in pending]), last=last)
        self._pending = [Sample(rest)]
        return [Sample(window) for window in windows]

    def _windows(self, tokens: Tokens, *, last: bool) -> tuple[list[Tokens], Tokens]:
        """With shifted labels, a window starts on the last token of the one before."""
        windows, start, full = [], 0, self._length + self._shift
        while len(tokens) - start >= (self._shift + 1 if last else full):
            end = start + full
            if (chance := self._config.short_seq_prob) and self._random.random() < chance:
                end = start + 2 + int(self._random.random() * (self._length - 2))
            if self._config.is_multimodal and end < len(tokens):
                end = self._outside_images(tokens, start, end)
            windows.append(tokens[start:end])
            start = end - self._shift
        return windows, tokens[start:]

    def _outside_images(self, tokens: Tokens, start: int, wanted: int) -> int:
        """The nearest end that leaves no image cut, or as a label only."""
        window = tokens[start + self._shift : start + self._length + self._shift]
        ends = np.flatnonzero(window & IMAGE == 0) + start + self._shift + 1
        if not len(ends):
            raise Skip("images longer than max_seq_length")
        return int(ends[max(int(ends.searchsorted(wanted, "right")) - 1, 0)])


def _binned(examples: list[Sample], length: int) -> list[Sample]:
    """Going backwards, each bin joins the nearest earlier bin with room."""
    bins = [[example.tokens] for example in examples]
    sizes = np.array([len(example.tokens) for example in examples])
    for index in range(len(bins) - 1, 0, -1):
        room, target = length - sizes[index], index - 1
        if sizes[target] > room:
            target -= int(np.argmax(sizes[target::-1] <= room))
        if sizes[target] <= room:
            sizes[target] += sizes[index]
            bins[target] += bins[index]
            bins[index] = []
    return [Sample(_joined(members)) for members in bins if members]


def _joined(members: list[Tokens]) -> Tokens:
    tokens = np.concatenate(members)
    # An example cannot see the one before it, so nothing could predict its first token.
    tokens[np.cumsum([0, *map(len, members[:-1])])] |= FIRST | UNTRAINED
    return tokens
