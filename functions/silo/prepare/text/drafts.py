"""Joins a record's regions into the one text that is tokenised, and says where each one is."""

from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import UNSET, Struct

from silo.prepare.config import Config
from silo.prepare.tally import BadRecord, Skip
from silo.prepare.text.regions import ANSWERS, QUESTIONS, ROLES, Region, Turn
from silo.prepare.tokenizer import Tokenizer
from silo.prepare.tokens import UNTRAINED

if TYPE_CHECKING:
    from silo.prepare.text.chat import ChatTemplate


class Kind(Enum):
    """What truncation may do to a span."""

    QUESTION = "cut first"
    ANSWER = "cut next"
    FIXED = "never cut"
    TERMINATOR = "ends the turn before it"


class Span(Struct, gc=False):
    start: int
    end: int
    flags: int
    kind: Kind


class Draft(Struct, gc=False):
    text: str
    spans: list[Span]
    """In order. Text outside them is attended to, but not trained."""
    turns: list[Turn]
    warnings: list[str]
    is_chat: bool = False


class Drafter:
    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        self._config, self._tokenizer = config, tokenizer
        self._pretraining = config.pretraining
        default = tokenizer.special_texts.get("sep_token", "<|sep|>")
        self._separator = default if config.sep_token is UNSET else config.sep_token or ""

    def draft(self, turns: list[Turn]) -> Draft:
        if self._pretraining:
            draft = self._joined(turns)
        elif turns[0].role in ("prompt", "completion"):
            draft = self._joined(_prompt_first(turns))
        else:
            draft = self._chat(turns)
        if not draft.spans:
            raise Skip("no text")
        return draft

    def _joined(self, turns: list[Turn]) -> Draft:
        text, spans, previous = "", [], ""
        for turn in turns:
            if turn.role == "completion" and previous != "completion":
                text += self._separator
            for region in turn.regions:
                start = len(text)
                text += region.text
                spans.append(Span(start, len(text), region.flags, _kind(turn, region)))
            previous = turn.role
        return Draft(text, spans, turns, [])

    def _chat(self, turns: list[Turn]) -> Draft:
        text, places = self._template.render(turns)
        draft = Draft(text, [], turns, [], is_chat=True)
        if turns[0].entry.get("tools") and not self._template.shows_tools:
            draft.warnings.append("the chat template does not show the record's list of tools")
        index = 0
        for turn in turns:
            for region in turn.regions:
                draft.spans.append(Span(*places[index], region.flags, _kind(turn, region)))
                index += 1
            if turn.regions:
                last = draft.spans[-1]
                if turn.role not in ROLES and last.flags & UNTRAINED:
                    draft.warnings.append("a turn has a role that is unknown, so it goes untrained")
                limit = places[index][0] if index < len(places) else len(text)
                if found := self._template.terminator.search(text, last.end, limit):
                    draft.spans.append(Span(last.end, found.end(), last.flags, Kind.TERMINATOR))
                elif last.kind is Kind.ANSWER:
                    draft.warnings.append("a reply has no end-of-turn token to learn to stop by")
        return draft

    @cached_property
    def _template(self) -> "ChatTemplate":
        from silo.prepare.text.chat import ChatTemplate  # Jinja is slow to load.

        return ChatTemplate(self._config, self._tokenizer)


def _kind(turn: Turn, region: Region) -> Kind:
    if region.image or region.calls:
        return Kind.FIXED
    if turn.role in ANSWERS:
        return Kind.ANSWER
    return Kind.QUESTION if turn.role in QUESTIONS else Kind.FIXED


def _prompt_first(turns: list[Turn]) -> list[Turn]:
    for turn in turns:
        if turn.role not in ("prompt", "completion") or turn.entry.get("tool_calls"):
            raise BadRecord(f"it mixes prompt and completion with a chat's {turn.role!r} turn")
    if turns[0].role == "prompt":
        return turns
    return sorted(turns, key=lambda turn: turn.role != "prompt")
