"""Read hooks turn a record into a semantic data array. These are the built-in ones."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any

import msgspec

from silo.model.errors import Invalid
from silo.model.text import examples
from silo.prepare.config import split_hook
from silo.prepare.parsing import HARMLESS, check_names
from silo.prepare.tally import BadRecord, Incomplete, Skip
from silo.prepare.text.regions import INSTRUCTIONS, MESSAGE_FIELDS, role_of

Record = dict[str, Any]
Entries = list[dict[str, Any]]
HookFunction = Callable[..., object]


def text_read_hook(record: Record, text_key: str) -> Entries:
    return [{"content": [{"text": _text(record, text_key).strip()}]}]


def prompt_completion_text_read_hook(
    record: Record, prompt_key: str, completion_key: str
) -> Entries:
    return [
        _entry("prompt", _text(record, prompt_key)),
        _entry("completion", _text(record, completion_key)),
    ]


def prompt_completion_chat_read_hook(
    record: Record, prompt_key: str, completion_key: str
) -> Entries:
    return [
        _entry("user", _text(record, prompt_key).strip()),
        _entry("assistant", _text(record, completion_key).strip()),
    ]


def chat_read_hook(
    record: Record,
    multi_turn_key: str,
    multi_turn_role_key: str | None = None,
    multi_turn_content_key: str = "content",
    has_system_prompt: bool = False,
    tools_key: str = "tools",
) -> Entries:
    entries: Entries = []
    for index, turn in enumerate(_list(record, multi_turn_key)):
        if has_system_prompt and not index:
            role = "system"
            turn = {multi_turn_content_key: turn} if isinstance(turn, str) else turn
        else:
            role = _role(turn, multi_turn_role_key, index - has_system_prompt)
        calls_only = turn.get("tool_calls") and turn.get(multi_turn_content_key) is None
        text = "" if calls_only else _content(turn, multi_turn_content_key)
        entry = _entry(role, text if role in INSTRUCTIONS else text.strip())
        if len(turn) > 2 or calls_only:  # Most turns hold only a role and a text.
            entry |= {name: turn[name] for name in MESSAGE_FIELDS if turn.get(name)}
            if role == "assistant" and turn.get("weight") is not None:
                entry["semantic_loss_weight"] = [turn["weight"]]
        entries.append(entry)
    roles = [entry["type"] for entry in entries if entry["type"] not in INSTRUCTIONS]
    if len(roles) % 2 and "tool" not in roles:
        raise Skip("a turn without a reply")
    if any(first == second != "tool" for first, second in pairwise(roles)):
        raise Skip("two turns in a row by one role")
    if entries and record.get(tools_key):
        entries[0]["tools"] = _list(record, tools_key)
    return entries


def pretraining_image_captions_hook(record: Record, image_key: str, caption_key: str) -> Entries:
    return [{"content": [_image(record, image_key), {"text": _text(record, caption_key)}]}]


def finetuning_image_captions_hook(record: Record, image_key: str, caption_key: str) -> Entries:
    return [
        {"type": "prompt", "content": [_image(record, image_key)]},
        _entry("completion", _text(record, caption_key)),
    ]


def finetuning_llava_hook(
    record: Record,
    multi_turn_key: str,
    image_key: str,
    image_token: str,
    phase: int,
    multi_turn_role_key: str = "from",
    multi_turn_content_key: str = "value",
) -> Entries:
    entries = []
    for index, turn in enumerate(_list(record, multi_turn_key)):
        role = _role(turn, multi_turn_role_key, index)
        halves = _text(turn, multi_turn_content_key).split(image_token)
        if len(halves) > (2 if role == "user" else 1):
            raise BadRecord(f"only a user's turn may hold {image_token}, and only once")
        entry = _entry(role, halves[0])
        if len(halves) == 2:
            text = halves[0].strip() + halves[1].strip()
            entry["content"] = [_image(record, image_key), *([{"text": text}] if text else [])]
            if phase == 1:
                entry["semantic_drop_mask"] = ["text" in region for region in entry["content"]]
        entries.append(entry)
    if record.get(image_key) and not any("image" in entry["content"][0] for entry in entries):
        raise Skip("an image, but no turn that holds the image_token")
    return entries


@wraps(finetuning_llava_hook, assigned=())  # Lends its signature, to check arguments by.
def finetuning_llava_hook_prompt_completion(record: Record, **kwargs: Any) -> Entries:
    return [
        entry | {"type": "completion" if entry["type"] == "assistant" else "prompt"}
        for entry in finetuning_llava_hook(record, **kwargs)
    ]


def semantic_data_array_hook(record: Record | Entries, data_key: str = "regions") -> Entries:
    return record if isinstance(record, list) else _list(record, data_key)


_HOOKS: list[HookFunction] = [
    text_read_hook,
    prompt_completion_text_read_hook,
    prompt_completion_chat_read_hook,
    chat_read_hook,
    pretraining_image_captions_hook,
    finetuning_image_captions_hook,
    finetuning_llava_hook,
    finetuning_llava_hook_prompt_completion,
    semantic_data_array_hook,
]
_BUILT_IN = {hook.__name__: hook for hook in _HOOKS}
# One of Model Zoo's example configs calls it this.
_BUILT_IN["prompt_completion_key"] = prompt_completion_text_read_hook


class Hook:
    """A hook with its arguments. A user's own function is handed in, never imported here."""

    def __init__(self, name: str, kwargs: dict[str, Any], own: HookFunction | None = None) -> None:
        self._name = name
        self._function, self._kwargs = (own, kwargs) if own else _built_in(name, kwargs)
        self.fields = [
            field
            for key, field in kwargs.items()
            if key.endswith("_key") and isinstance(field, str)
        ]
        self._absent = dict.fromkeys(self.fields) if own else None

    def __call__(self, record: object) -> object:
        if isinstance(record, dict):
            if self._absent:  # Own hooks get None for a missing field, and text for a number.
                record = self._absent | record
                record |= {f: str(record[f]) for f in self.fields if _is_number(record[f])}
        elif not (isinstance(record, list) and self._function is semantic_data_array_hook):
            raise BadRecord(f"it is {type(record).__name__}, not an object with fields")
        try:
            return self._function(record, **self._kwargs)
        except (Skip, BadRecord):
            raise
        except Exception as error:
            raise BadRecord(f"the hook {self._name} raised {error!r}") from error


def has_field(value: object, name: str) -> bool:
    """At any depth, since a key may name a field of each turn. Tables hold lists as JSON text."""
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), dict):
            if name in value:
                return True
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str) and value.lstrip()[:1] in "[{" and f'"{name}"' in value:
            return True
    return False


def _built_in(name: str, given: dict[str, Any]) -> tuple[HookFunction, dict[str, Any]]:
    short = split_hook(name)[1]
    if short in ("dpo_read_hook", "nlg_read_hook"):
        raise Invalid(f"Silo does not implement {short}, nor the mode that it serves.")
    check_names([short], _BUILT_IN, "built-in hook")
    _, *parameters = inspect.signature(_BUILT_IN[short]).parameters.values()
    kwargs = {key: value for key, value in given.items() if key not in {*HARMLESS, "data_keys"}}
    check_names(kwargs, [parameter.name for parameter in parameters], f"argument of {short},")
    for parameter in parameters:
        key = parameter.name
        if key in kwargs:
            try:
                kwargs[key] = msgspec.convert(kwargs[key], parameter.annotation, strict=False)
            except msgspec.ValidationError as error:
                raise Invalid(f"{error} for {key} in read_hook_kwargs.") from error
        elif parameter.default is parameter.empty:
            raise Invalid(f"{short} needs {key}. Add it to read_hook_kwargs.")
    return _BUILT_IN[short], kwargs


def _entry(role: str, text: str) -> dict[str, Any]:
    return {"type": role, "content": [{"text": text}]}


def _role(turn: object, key: str | None, index: int) -> str:
    """Without a role key, turns that name no role alternate."""
    if not isinstance(turn, dict):
        raise BadRecord(f"a turn is {type(turn).__name__}, not an object with fields")
    key = key or next((usual for usual in ("role", "from") if usual in turn), None)
    return role_of(_text(turn, key)) if key else ("user", "assistant")[index % 2]


def _content(turn: Record, key: str) -> str:
    """APIs also log a turn as a list of typed parts."""
    if not isinstance(parts := turn.get(key), list):
        return _text(turn, key)
    if not all(isinstance(part, dict) and part.get("type") == "text" for part in parts):
        raise BadRecord(f"its {key!r} is a list that holds more than text parts")
    return "".join([_text(part, "text") for part in parts])


def _field(record: Record, key: str) -> Any:
    value = record.get(key)
    if value is None:
        if key in record:
            raise Incomplete(f"its {key!r} is null")
        raise Incomplete(
            f"it has no {key!r} field (it has {examples([*record]) or 'none'}). "
            "Check read_hook_kwargs"
        )
    return value


def _text(record: Record, key: str) -> str:
    value = _field(record, key)
    if isinstance(value, str):
        return value
    if not _is_number(value):
        raise BadRecord(f"its {key!r} is {type(value).__name__}, not text")
    return str(value)


def _list(record: Record, key: str) -> list[Any]:
    """Tables hold lists as JSON text."""
    value = _field(record, key)
    try:
        if isinstance(value, str):
            return msgspec.json.decode(value, type=list)
        return msgspec.convert(value, list)
    except ValueError as error:
        raise BadRecord(f"its {key!r} is not a list ({error})") from error


def _image(record: Record, key: str) -> dict[str, str]:
    value = _field(record, key)
    return {"image": _text(value, "path") if isinstance(value, dict) else _text(record, key)}


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and not math.isnan(value))
