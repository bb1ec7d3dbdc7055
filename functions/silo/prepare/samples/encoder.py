"""Turns a record's text and spans into tokens with masks, cut to length where that is allowed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from silo.prepare.config import Config
from silo.prepare.samples.boundaries import Boundaries
from silo.prepare.tally import BadRecord, Skip
from silo.prepare.text.drafts import Draft, Kind
from silo.prepare.text.regions import images_in
from silo.prepare.tokenizer import Tokenizer
from silo.prepare.tokens import ID, IMAGE, UNTRAINED, Sample, Tokens

STRADDLE = (
    "a token spans an untrained and a trained region, and goes untrained; "
    "move the space to the later region, or set sep_token"
)
Ranges = list[list[int]]
"""The first token of each span, and the one after its last."""


class Encoder:
    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        self._config, self._tokenizer = config, tokenizer
        self._pretraining, self._packed = config.pretraining, config.packed
        self._prefix = np.array(tokenizer.prefix, np.int32)
        self._suffix = np.array(tokenizer.suffix, np.int32)

    def example(self, draft: Draft, ids: Tokens, length: int) -> Sample:
        """`ids` are those of the draft's text. Raises `Skip` if nothing can be learned from it."""
        config = self._config
        if not len(ids):
            raise Skip("no text")
        if config.split_text_to_tokenize and self._pretraining:
            tokens, ranges = np.concatenate([*self._in_chunks(draft)]), Ranges()
        else:
            tokens, ranges = self.masked(draft, ids)
        if self._packed:
            return Sample(tokens)
        images = images_in(draft.turns)
        excess = len(tokens) + len(images) * (config.image_length - 1) - length
        if excess > 0 and not self._pretraining:
            tokens = self._truncated(draft, tokens, ranges, excess, length)
        if config.is_multimodal:
            tokens = self._with_patches(tokens, len(images))
        if len(tokens) < config.min_sequence_len:
            raise Skip("shorter than min_sequence_len")
        if (tokens[1:] & UNTRAINED).all():
            raise Skip("no trained token")
        return Sample(tokens, images)

    def masked(
        self, draft: Draft, ids: Tokens, *, opens: bool = True, closes: bool = True
    ) -> tuple[Tokens, Ranges]:
        """Spans claim tokens in order, so a token that straddles two goes to the earlier."""
        spans, prefix, suffix = draft.spans, self._prefix, self._suffix
        if draft.is_chat or not opens or (len(prefix) and ids[0] == prefix[-1]):
            prefix = prefix[:0]
        if draft.is_chat or not closes or ids[-1] == self._tokenizer.eos_id:
            suffix = suffix[:0]
        tokens = np.concatenate((prefix, ids, suffix), dtype=np.int32)
        if self._pretraining and len(spans) == 1:
            if spans[0].flags:
                tokens |= spans[0].flags
            return tokens, [[0, len(tokens)]]
        positions = [position for span in spans for position in (span.start, span.end)]
        ended, begun = self._boundaries.around(draft.text, ids, positions)
        flags = np.full(len(tokens), UNTRAINED, np.int32)
        ranges, claimed, offset = [], 0, len(prefix)
        for index, span in enumerate(spans):
            start = max(ended[2 * index], claimed)
            if start > ended[2 * index] and spans[index - 1].flags & ~span.flags & UNTRAINED:
                draft.warnings.append(STRADDLE)
            claimed = max(start, begun[2 * index + 1]) if span.end > span.start else start
            ranges.append([offset + start, offset + claimed])
            flags[offset + start : offset + claimed] = span.flags
        if not draft.is_chat:
            flags[:offset] = spans[0].flags
            flags[ranges[-1][1] :] = spans[-1].flags
            ranges[-1][1] = len(tokens)
        return tokens | flags, ranges

    def _in_chunks(self, draft: Draft) -> Iterator[Tokens]:
        text, start = draft.text, 0
        while start < len(text):
            space = text.find(" ", start + self._config.chunk_len_to_split)
            end = space if space >= 0 else len(text)
            spans = [
                replace(span, start=max(span.start, start) - start, end=min(span.end, end) - start)
                for span in draft.spans
                if span.start < end and span.end > start
            ]
            [ids] = self._tokenizer.encode([text[start:end]])
            if len(ids):
                chunk = Draft(text[start:end], spans, [], draft.warnings)
                opens = not start or not self._config.remove_bos_in_chunks
                yield self.masked(chunk, ids, opens=opens, closes=end == len(text))[0]
            elif end == len(text):
                yield self._suffix | spans[-1].flags
            start = end

    def _truncated(
        self, draft: Draft, tokens: Tokens, ranges: Ranges, excess: int, length: int
    ) -> Tokens:
        if not (rule := self._config.truncate_to_msl):
            raise Skip("longer than max_seq_length", f"it has {length + excess:,} tokens")
        floor = length if rule.max_turn_length is None else rule.max_turn_length
        kinds = [span.kind for span in draft.spans] + [Kind.FIXED]
        keep = np.ones(len(tokens), bool)
        for kind in (Kind.QUESTION, Kind.ANSWER):
            members = [index for index in range(len(ranges)) if kinds[index] is kind]
            for index in sorted(members, key=lambda i: ranges[i][0] - ranges[i][1]):
                start, end = ranges[index]
                cut = max(min(excess, end - start - floor), 0)
                excess -= cut
                if kind is Kind.QUESTION and rule.prompt_truncation_mode == "keep_end":
                    keep[start : start + cut] = False
                else:
                    keep[end - cut : end] = False
                if cut and kind is Kind.ANSWER and kinds[index + 1] is Kind.TERMINATOR:
                    # Training it would teach the model to stop in mid-sentence.
                    tokens[slice(*ranges[index + 1])] |= UNTRAINED
        if excess:
            detail = f"truncation cuts no region below max_turn_length, which is {floor:,}"
            raise Skip("longer than max_seq_length", detail)
        draft.warnings.append("truncated to max_seq_length")
        return tokens[keep]

    def _with_patches(self, tokens: Tokens, images: int) -> Tokens:
        is_image = tokens & ID == self._tokenizer.image_id
        if is_image.sum() != images:
            raise BadRecord(
                f"its text holds the image_token {self._config.image_token!r}, "
                "or joins it with other text. Choose another image_token"
            )
        tokens[is_image] |= IMAGE
        if self._config.use_single_image_token:
            return tokens
        tokens[is_image] = tokens[is_image] & ~ID | self._tokenizer.pad_id
        return np.repeat(tokens, np.where(is_image, self._config.num_patches, 1))

    @cached_property
    def _boundaries(self) -> Boundaries:
        return Boundaries(self._tokenizer)
