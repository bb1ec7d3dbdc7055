"""The first samples as text, so that a person can check the masks before spending GPU hours."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np
from msgspec import Struct

from silo.prepare import report
from silo.prepare.engine import Engine, Result, Share, combined
from silo.prepare.examples import Encoder, Ranges
from silo.prepare.layout import Draft, Kind
from silo.prepare.tokens import HIDDEN, ID, IMAGE, UNTRAINED, Sample, Tokens
from silo.prepare.units import plan

_NOTE = 32
"""A preview's tokens are wider: the upper half numbers the dropped text beside the token."""


class Stretch(Struct):
    text: str
    kind: Literal["trained", "untrained", "dropped"]
    hidden: bool = False


class Shown(Struct):
    folder: str
    tokens: int
    trained: int
    stretches: list[Stretch]


class _Noting(Encoder):
    """Tags the tokens beside dropped text, so that its place survives cutting and packing."""

    notes: list[tuple[list[str], list[str]]]
    """What was dropped before and after a token."""

    def masked(
        self, draft: Draft, ids: Tokens, *, opens: bool = True, closes: bool = True
    ) -> tuple[Tokens, Ranges]:
        tokens, ranges = super().masked(draft, ids, opens=opens, closes=closes)
        tokens = tokens.astype(np.int64)
        spans = zip(draft.spans, ranges, strict=True)
        kept = [found for span, found in spans if span.kind is not Kind.TERMINATOR]
        ending = 0 if draft.is_chat else len(self._suffix)
        before = 0
        for turn in draft.turns:
            for index, text in turn.dropped:
                if index or before == len(kept):
                    at, side = min(kept[before + index - 1][1], len(tokens) - ending) - 1, 1
                else:
                    at, side = min(kept[before][0], len(tokens) - 1), 0
                if not tokens[at] >> _NOTE:
                    self.notes.append(([], []))
                    tokens[at] |= len(self.notes) << _NOTE
                self.notes[(tokens[at] >> _NOTE) - 1][side].append(text)
            before += len(turn.regions)
        return tokens, ranges


def preview(engine: Engine, count: int) -> tuple[list[Shown], list[str]]:
    """Samples as they are before shuffling, and remarks on the records read to make them."""
    engine.encoder = encoder = _Noting(engine.config, engine.tokenizer)
    encoder.notes = []
    inputs = plan(engine.source.files(), engine.config)
    shown: list[Shown] = []
    results: list[Result] = []
    for unit in inputs.units:
        lanes = engine.lanes(unit)
        for lane, sample in islice(engine.samples(unit, lanes), count - len(shown)):
            tokens = sample.tokens.astype(np.int64)
            tokens[0] |= UNTRAINED  # Nothing comes before it to predict it from.
            stretches = [*_stretches(engine, Sample(tokens, sample.images), encoder)]
            trained = int(np.count_nonzero(tokens & UNTRAINED == 0))
            shown.append(Shown(lane.folder, len(tokens), trained, stretches))
        results.append({lane.folder: Share(lane.share.length, lane.share.tally) for lane in lanes})
        if len(shown) == count:
            break
    result = combined(results)
    if not shown:
        report.check(engine, result)
    statistics = report.statistics_in(report.documents(engine, inputs, result, {})[report.NAME])
    return shown, [*report.remarks(statistics | {"folders": {}})]


def _stretches(engine: Engine, sample: Sample, encoder: _Noting) -> Iterator[Stretch]:
    tokens, images = sample.tokens, iter(sample.images)
    masks = tokens & (UNTRAINED | HIDDEN | IMAGE)
    noted = np.flatnonzero(tokens >> _NOTE).tolist()
    firsts = np.flatnonzero(tokens & IMAGE)[:: engine.config.image_length]
    cuts = {*np.flatnonzero(np.diff(masks)) + 1, *firsts, len(tokens)}
    dropped: dict[int, list[str]] = {}
    for at in noted:
        for side, texts in enumerate(encoder.notes[(tokens[at] >> _NOTE) - 1]):
            if texts and texts not in (dropped.get(at + side - 1), dropped.get(at + side)):
                dropped[at + side] = dropped.get(at + side, []) + texts
    start, shown = 0, ""
    for end in sorted({0, *cuts, *dropped}):
        if end > start:
            # Decoding from the start keeps the spaces that some tokenizers infer.
            whole = engine.tokenizer.decode(tokens[:end] & ID)
            text, shown = whole[len(shown) :], whole
            if masks[start] & IMAGE:
                text = f"[image {next(images)}]" if start in firsts else ""
            trained = not masks[start] & UNTRAINED
            yield Stretch(text, "trained" if trained else "untrained", bool(masks[start] & HIDDEN))
        yield from (Stretch(text, "dropped") for text in dropped.get(end, []))
        start = end
