"""The first samples as text, so that a person can check the masks before spending GPU hours."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from silo.model.prepared import SampleText, Stretch
from silo.prepare import report
from silo.prepare.engine import Engine
from silo.prepare.input.units import Plan, plan
from silo.prepare.results import Result, combined
from silo.prepare.samples.encoder import Encoder, Ranges
from silo.prepare.text.drafts import Draft, Kind
from silo.prepare.tokens import HIDDEN, ID, IMAGE, UNTRAINED, Sample, Tokens

MAX_UNITS = 4
_NOTE = 32
"""A preview's tokens are wider: the upper half numbers the dropped text beside the token."""


class _Noting(Encoder):
    """Tags the tokens beside dropped text, so that its place survives cutting and packing."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.config, engine.tokenizer)
        self.notes: list[tuple[list[str], list[str]]] = []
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


def preview(engine: Engine, count: int) -> tuple[list[SampleText], list[str]]:
    """The samples, and remarks on the records that were read to make them."""
    inputs = plan(engine.source.files(), engine.config)
    samples, result = first_samples(engine, inputs, count)
    if not samples:
        report.check(engine, result)
    statistics = report.statistics(engine, inputs, result)
    statistics["folders"] = {}  # Nothing was written, so each would be called empty.
    return samples, list(report.remarks(statistics))


def first_samples(engine: Engine, inputs: Plan, count: int) -> tuple[list[SampleText], Result]:
    """Samples as they are before shuffling, and the tally of the records read to make them."""
    encoder = _Noting(engine)
    shown: list[SampleText] = []
    results: list[Result] = []
    for unit in inputs.units[:MAX_UNITS]:
        lanes = engine.lanes(unit)
        for lane, sample in islice(engine.samples(unit, lanes, encoder), count - len(shown)):
            tokens = sample.tokens.astype(np.int64)
            tokens[0] |= UNTRAINED  # Nothing comes before it to predict it from.
            stretches = [*_stretches(engine, Sample(tokens, sample.images), encoder)]
            trained = int(np.count_nonzero(tokens & UNTRAINED == 0))
            shown.append(SampleText(lane.folder, len(tokens), trained, stretches))
        results.append({lane.folder: lane.made for lane in lanes})
        if len(shown) == count:
            break
    return shown, combined(results)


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
    start = 0
    for end in sorted({0, *cuts, *dropped}):
        if end > start:
            # Some tokenizers infer a token's leading space from the tokens before it.
            context = tokens[max(start - 4, 0) : start] & ID
            whole = engine.tokenizer.decode(np.concatenate([context, tokens[start:end] & ID]))
            text = whole[len(engine.tokenizer.decode(context)) :]
            if masks[start] & IMAGE:
                text = f"[image {next(images)}]" if start in firsts else ""
            trained = not masks[start] & UNTRAINED
            yield Stretch(text, "trained" if trained else "untrained", bool(masks[start] & HIDDEN))
        yield from (Stretch(text, "dropped") for text in dropped.get(end, []))
        start = end
