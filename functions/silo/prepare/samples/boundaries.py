"""Finds the tokens that a stretch of text became. The tokenizer gives no offsets.

Each token has a width: the bytes that it spells, after the tokenizer's own normalisation. Summed
widths say where each token ends. A position in the text is put on the same scale by its byte
offset where the tokens spell the text exactly, and otherwise by the width of the text before it.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from silo.prepare.tokenizer import Tokenizer
from silo.prepare.tokens import Tokens

CONTEXT = 128
"""Characters before a position that can bear on its width. WordPiece gives up on words of 100."""


class Boundaries:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        model, vocabulary = tokenizer.model(), tokenizer.vocabulary()
        ids = np.fromiter(vocabulary.values(), np.int64, len(vocabulary))
        self._byte_level = bool(model.get("byte_level"))
        self._rewrites = tokenizer.rewrites_text
        self._widths = np.zeros(ids.max() + 1, np.int64)
        self._continues = np.zeros(len(self._widths), bool)
        prefix = model.get("continuing_subword_prefix") or ""
        suffix = model.get("end_of_word_suffix") or ""
        spellings = list(vocabulary)
        if prefix or suffix:
            self._continues[ids] = [bool(prefix) and s.startswith(prefix) for s in spellings]
            spellings = [s.removeprefix(prefix).removesuffix(suffix) or s for s in spellings]
        self._widths[ids] = [*map(len if self._byte_level else _width, spellings)]
        for id_, text in tokenizer.added.items():
            self._widths[id_] = len(text.encode())
        self._unknown = vocabulary.get(model.get("unk_token") or "", model.get("unk_id"))
        self._has_words = bool(prefix)

    def around(
        self, text: str, ids: Tokens, positions: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """For each of some rising positions: how many tokens have ended, and how many begun."""
        edges = np.zeros(len(ids) + 1, np.int64)
        self._widths.take(ids).cumsum(out=edges[1:])
        marks = self._byte_offsets(text, ids, positions, edges) or self._measured(
            text, ids, positions, edges
        )
        found = np.array(marks)
        ended = edges[1:].searchsorted(found, "right")
        return ended.tolist(), edges[:-1].searchsorted(found, "left").tolist()

    def _byte_offsets(
        self, text: str, ids: Tokens, positions: Sequence[int], edges: Tokens
    ) -> Sequence[float] | None:
        if not self._byte_level:
            return None
        offsets = [*positions, len(text)]
        if not text.isascii():
            offsets = [*accumulate(len(text[a:b].encode()) for a, b in pairwise([0, *offsets]))]
        if offsets.pop() != edges[-1] or (self._rewrites and self._tokenizer.decode(ids) != text):
            return None
        return offsets

    def _measured(
        self, text: str, ids: Tokens, positions: Sequence[int], edges: Tokens
    ) -> Sequence[float]:
        """Measures each step from a little way back, so the work is linear in the text's length.

        The steps must add up to the whole. If they do not, all are measured from the start.
        """
        steps = list(pairwise(sorted({0, *positions, len(text)})))
        for context in (CONTEXT, len(text)):
            texts = [text[max(a - context, 0) : end] for a, b in steps for end in (a, b)]
            encoded = self._tokenizer.encode(texts)
            widths = [int(self._widths.take(part).sum()) for part in encoded]
            marks = [*accumulate(b - a for a, b in zip(widths[::2], widths[1::2], strict=True))]
            if not marks or marks[-1] == edges[-1]:
                break
        found: dict[int, float] = {0: 0}
        for (_, end), mark, last, before in zip(
            steps, marks, texts[1::2], encoded[1::2], strict=True
        ):
            found[end] = mark
            if len(before) and before[-1] == self._unknown:
                found[end] -= 0.5 * self._swallows(last, before, text[end : end + 1])
            elif len(before) and self._has_words:
                found[end] = self._within_word(mark, before, ids, edges)
        return [*accumulate((found[position] for position in positions), max)]

    def _swallows(self, text: str, ids: Tokens, following: str) -> bool:
        """Whether the unknown token that ends a text goes on into the next character."""
        if not following.strip():
            return False
        return np.array_equal(self._tokenizer.encode([text + following])[0], ids)

    def _within_word(self, mark: int, before: Tokens, ids: Tokens, edges: Tokens) -> float:
        """WordPiece makes one unknown token of a word whose start alone it could have spelled."""
        word = before[np.flatnonzero(~self._continues[before])[-1] :]
        start = mark - int(self._widths[word].sum())
        index = int(edges.searchsorted(start))
        return start + 0.5 if index < len(ids) and ids[index] == self._unknown else mark


def _width(token: str) -> int:
    is_byte = len(token) == 6 and re.fullmatch("<0x[0-9A-F]{2}>", token)
    return 1 if is_byte else len(token.encode())
