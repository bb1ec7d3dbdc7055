"""Checks a semantic data array, and settles the text and masks of each of its regions."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from msgspec import Struct

from silo.model.text import plural
from silo.prepare.config import Config
from silo.prepare.tally import BadRecord, Skip, Tally
from silo.prepare.text.cleaning import cleaner
from silo.prepare.tokens import HIDDEN, UNTRAINED

MESSAGE_FIELDS = ("tool_calls", "tool_call_id", "name")
ANSWERS = ("completion", "assistant")
QUESTIONS = ("prompt", "user")
INSTRUCTIONS = ("system", "developer")

ROLES = {
    **{role: role for role in ("tool", *INSTRUCTIONS, *QUESTIONS, *ANSWERS)},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "bot", "model"], "assistant"),
    **dict.fromkeys(["function", "observation", "ipython"], "tool"),
}
_LOSS, _DROP, _ATTENTION = "semantic_loss_weight", "semantic_drop_mask", "semantic_attention_mask"
_MASKS = {_LOSS: _LOSS, "semantic_loss_mask": _LOSS, _DROP: _DROP, _ATTENTION: _ATTENTION}


class Region(Struct, gc=False):
    text: str
    flags: int
    image: str | None = None
    calls: bool = False
    """Stands for a turn's tool calls, whose text the chat template makes."""


class Turn(Struct, gc=False):
    role: str
    regions: list[Region]
    dropped: list[tuple[int, str]]
    """Each text, and how many kept regions come before it."""
    entry: dict[str, Any]


def images_in(turns: list[Turn]) -> list[str]:
    return [region.image for turn in turns for region in turn.regions if region.image]


def role_of(name: str) -> str:
    return ROLES.get(name) or ROLES.get(name.strip().lower(), name)


def resembles(first: str, second: str) -> bool:
    """Whether one name could be a slip for the other."""
    return SequenceMatcher(None, first.lower(), second.lower()).ratio() >= 0.75


class Resolver:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._pretraining = config.pretraining
        self._clean = cleaner(config)
        self._maps = {mask: values for mask in _MASKS.values() if (values := getattr(config, mask))}
        masked = config.masked_regions
        self._resembles_mask = lru_cache(1024)(lambda name: any(resembles(m, name) for m in masked))

    def turns(self, entries: object, tally: Tally) -> list[Turn]:
        if isinstance(entries, list) and entries:
            return [self._turn(entry, tally) for entry in entries]
        if entries is None or entries == []:
            raise Skip("nothing from the hook")
        raise BadRecord(f"the hook returned {type(entries).__name__}, not a list of entries")

    def _turn(self, entry: Any, tally: Tally) -> Turn:
        content = entry.get("content") if isinstance(entry, dict) else None
        if not isinstance(content, list):
            raise BadRecord("each entry needs `content`, a list of regions")
        role = "" if self._pretraining else _entry_role(entry)
        is_bare = len(entry) == 1 + ("type" in entry)
        lists = {} if is_bare else _mask_lists(entry)
        trained = self._pretraining or role in ANSWERS
        turn = Turn(role, [], [], entry)
        for index, region in enumerate(content):
            name, text = _named_text(region)
            masks = self._masks(name, lists, index, tally) if lists or self._maps else {}
            flags = _flags(masks, trained and name != "image")
            if name != "image":
                text = self._cleaned(text, tally.counts)
            if masks.get(_DROP):
                turn.dropped.append((len(turn.regions), text))
            elif text:
                turn.regions.append(self._region(name, text, flags, region.get("include_tags")))
            elif not self._pretraining and not entry.get("tool_calls"):
                raise Skip("an empty region")
        if entry.get("tool_calls") and not self._pretraining:
            masks = self._masks("tool_calls", lists if content else {}, -1, tally)
            # Calls share the masks of the text that they follow.
            flags = turn.regions[-1].flags if turn.regions else _flags(masks, trained)
            turn.regions.append(Region("", flags, calls=True))
        return turn

    def _masks(self, name: str, lists: dict[str, Any], index: int, tally: Tally) -> dict[str, Any]:
        masks = {mask: values[name] for mask, values in self._maps.items() if name in values}
        if self._resembles_mask(name):
            tally.region_names.add(name)
        return masks | {mask: values[index] for mask, values in lists.items()}

    def _region(self, name: str, text: str, flags: int, tagged: object) -> Region:
        if tagged and tagged != 1:
            raise BadRecord(f"include_tags is {tagged!r:.80}, but must be true or false")
        if name != "image":
            return Region(f"<{name}>{text}</{name}>" if tagged else text, flags)
        if not self._config.is_multimodal:
            raise BadRecord("it has an image region. Set is_multimodal, or drop the region")
        token = self._config.image_token
        return Region(f"<image>{token}</image>" if tagged else token, flags, text)

    def _cleaned(self, text: str, counts: dict[str, int]) -> str:
        size = _byte_count(text)
        counts["raw_chars_count"] += len(text)
        counts["raw_bytes_count"] += size
        if self._clean and (cleaned := self._clean(text)) != text:
            counts["cleaned_chars"] += len(text) - len(cleaned)
            counts["cleaned_bytes"] += size - _byte_count(cleaned)
            return cleaned
        return text


def _flags(masks: dict[str, Any], trained: bool) -> int:
    loss = 0 if masks.get(_LOSS, trained) else UNTRAINED
    return loss if masks.get(_ATTENTION, True) else loss | HIDDEN


def _byte_count(text: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError as error:
        raise BadRecord("its text holds half of a surrogate pair") from error


def _entry_role(entry: dict[str, Any]) -> str:
    if not isinstance(role := entry.get("type"), str):
        raise BadRecord("finetuning needs a `type` on each entry, such as prompt or user")
    return role_of(role)


def _mask_lists(entry: dict[str, Any]) -> dict[str, Sequence[Any]]:
    lists: dict[str, Sequence[Any]] = {}
    for key, values in entry.items():
        if key not in _MASKS and any(word in str(key) for word in ("semantic", "mask", "weight")):
            raise BadRecord(f"{key!r} is no mask. The masks are {', '.join(_MASKS)}")
        if key not in _MASKS or values is None:
            continue
        count = len(entry["content"])
        if not isinstance(values, list | tuple) or len(values) != count:
            raise BadRecord(
                f"{key} is {values!r:.80}, but needs a list with one value for each of "
                f"{plural(count, 'region')}"
            )
        if wrong := [value for value in values if value not in (0, 1)]:
            raise BadRecord(f"{key} holds {wrong[0]!r:.80}, but each value must be 0 or 1")
        if lists.setdefault(_MASKS[key], values) != values:
            raise BadRecord("its semantic_loss_mask and semantic_loss_weight disagree")
    return lists


def _named_text(region: object) -> tuple[str, str]:
    if not isinstance(region, dict):
        raise BadRecord(f"a region is {{name: text}}, not {type(region).__name__}")
    items = [*region.items()]
    if len(items) > 1:
        # Parquet gives every region the names of all the others, with nulls.
        named = [item for item in items if item[0] != "include_tags"]
        items = [item for item in named if item[1] is not None] or named[:1]
    if len(items) != 1:
        raise BadRecord(f"a region has exactly one name, unlike {list(region)!r:.80}")
    name, value = str(items[0][0]), items[0][1]
    if isinstance(value, str):
        return name, value
    if value is not None and type(value) not in (int, float):
        raise BadRecord(f"the region {name!r} is {type(value).__name__}, not text")
    return name, "" if value is None else str(value)
