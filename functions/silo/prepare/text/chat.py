"""Renders a conversation with its chat template, and finds each region in that one rendering.

Searching for a region's text would go wrong whenever a template trims or rewrites it, or a
header happens to hold the same words. Regions are found by putting a mark in their place instead.
"""

import json
import re
from bisect import bisect
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from silo.model.errors import Invalid
from silo.prepare.config import Config
from silo.prepare.tally import BadRecord
from silo.prepare.text.regions import MESSAGE_FIELDS, Region, Turn
from silo.prepare.tokenizer import Tokenizer

MARK = "\U0010fffe"
"""A noncharacter, which Unicode keeps for a program's own use."""
CHATML = (
    "{% if tools %}<|im_start|>system\n<tools>{{ tools | tojson }}</tools><|im_end|>\n{% endif %}"
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.get('tool_calls', []) %}"
    "<tool_call>{{ call.get('function', call) | tojson }}</tool_call>"
    "{% endfor %}<|im_end|>\n{% endfor %}"
)
_CHAT_ROLES = {"prompt": "user", "completion": "assistant"}

Message = dict[str, Any]
Places = list[tuple[int, int]]


class ChatTemplate:
    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        own = config.chat_template
        sources = {"default": own} if own else tokenizer.chat_templates
        plain = sources.get("default", CHATML)
        for_tools = sources.get("tool_use", plain)
        self._plain, self._for_tools = _compiled(plain), _compiled(for_tools)
        self._variables = {**tokenizer.special_texts, "add_generation_prompt": False}
        self._frame = lru_cache(1024)(self._plain_frame)
        self.shows_tools = "tools" in for_tools
        self.terminator = self._terminator(config.end_of_turn_token, tokenizer)

    def render(self, turns: list[Turn]) -> tuple[str, Places]:
        """The text, and where each region starts and ends in it."""
        messages = [_message(turn) for turn in turns]
        tools = turns[0].entry.get("tools")
        text = self._render(messages, tools)
        pairs = zip(messages, turns, strict=True)
        if tools or any(len(message) > 2 for message in messages):
            frame = self._frame_of([_marked(m, MARK * len(t.regions)) for m, t in pairs], tools)
        else:
            frame = self._frame(tuple([(m["role"], len(t.regions)) for m, t in pairs]))
        places = _within_frame(text, frame, [region for turn in turns for region in turn.regions])
        return text, places or self._by_difference(text, turns, messages, tools)

    def _plain_frame(self, shape: tuple[tuple[str, int], ...]) -> list[str]:
        return self._frame_of([{"role": role, "content": MARK * count} for role, count in shape])

    def _frame_of(self, marked: list[Message], tools: object = None) -> list[str]:
        """The text that the template puts before, between and after the regions."""
        try:
            return self._render(marked, tools).split(MARK)
        except BadRecord:
            return []

    def _by_difference(
        self, text: str, turns: list[Turn], messages: list[Message], tools: object
    ) -> Places:
        """For templates that rewrite text: a region is what changes when a mark takes its place."""
        places, done = [], 0
        for index, (turn, message) in enumerate(zip(turns, messages, strict=True)):
            for region in turn.regions:
                content = "".join(MARK if r is region else r.text for r in turn.regions)
                changed = _marked(message, content, calls=not region.calls)
                marked = self._render([*messages[:index], changed, *messages[index + 1 :]], tools)
                start = _shared(text, marked)
                end = len(text) - _shared(text[start:][::-1], marked[start:][::-1])
                if start == end and (region.calls or marked == text):
                    missing = "tool calls" if region.calls else f"the {turn.role}'s text"
                    raise BadRecord(
                        f"the chat template leaves out {missing}. Set a chat_template that does not"
                    )
                # A template may write the same words beside a mark, as it does an empty <think>.
                own = region.text.strip()
                at = text.find(own, max(end - len(own), done), start + len(own))
                if own and at >= 0:
                    start, end = at, at + len(own)
                start, done = max(start, done), max(end, done)
                places.append((start, done))
        return places

    def _render(self, messages: list[Message], tools: object = None) -> str:
        template = self._for_tools if tools else self._plain
        try:
            return template.render(self._variables, messages=messages, tools=tools)
        except Exception as error:
            raise BadRecord(f"the chat template failed on it: {error}") from error

    def _terminator(self, configured: str | None, tokenizer: Tokenizer) -> re.Pattern[str]:
        """What ends a turn, going by what follows a reply in the middle and at the end."""
        frame = self._frame((("user", 1), ("assistant", 1)) * 2)
        if configured:
            if frame and configured not in "".join(frame):
                raise Invalid(
                    f"The chat template never writes the end_of_turn_token {configured!r}. "
                    "Remove that key to use the template's own."
                )
            return re.compile(re.escape(configured))
        endings = {tokenizer.special_texts["eos_token"]}
        if len(frame) >= 5:
            tokens = sorted(filter(str.strip, tokenizer.added.values()), key=len, reverse=True)
            special = re.compile("|".join(map(re.escape, tokens)) or "(?!)")
            last, middle = special.search(frame[-1]), special.match(frame[-3].lstrip())
            endings.add(last[0] if last else frame[-1].strip().partition("\n")[0])
            if middle and middle[0] not in frame[0]:
                endings.add(middle[0])
        return re.compile("|".join(map(re.escape, sorted(filter(None, endings), reverse=True))))


@lru_cache(8)
def _compiled(source: str) -> Template:
    """In the sandbox, and with the settings and helpers that templates on the Hub expect."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False, **options}
    )
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda form: datetime.now(UTC).strftime(form)
    # Generation blocks only point out replies, which regions do here.
    source = re.sub(r"(?<=\{%)([-+]?\s*)generation\b", r"\1if true", source)
    source = re.sub(r"(?<=\{%)([-+]?\s*)endgeneration\b", r"\1endif", source)
    try:
        return sandbox.from_string(source)
    except (TemplateError, RecursionError, SyntaxError) as error:
        raise Invalid(f"The chat template is not valid Jinja: {error}") from error


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _within_frame(text: str, frame: list[str], regions: list[Region]) -> Places | None:
    """Most templates only put fixed text around each region, and perhaps trim it."""
    if len(frame) != len(regions) + 1 or not text.startswith(frame[0]):
        return None
    places, at = [], len(frame[0])
    for region, after in zip(regions, frame[1:], strict=True):
        if region.calls:
            end = text.find(after, at)
        elif text.startswith(region.text + after, at):
            end = at + len(region.text)
        elif text.startswith((trimmed := region.text.strip()) + after, at):
            end = at + len(trimmed)
        else:
            return None
        if end <= at:
            return None
        places.append((at, end))
        at = end + len(after)
    return places if at == len(text) else None


def _marked(message: Message, content: str, *, calls: bool = False) -> Message:
    kept = {name: value for name, value in message.items() if calls or name != "tool_calls"}
    return kept | {"content": content}


def _message(turn: Turn) -> Message:
    content = "".join([region.text for region in turn.regions])
    message: Message = {"role": _CHAT_ROLES.get(turn.role, turn.role), "content": content}
    if len(turn.entry) > 2:
        message |= {name: turn.entry[name] for name in MESSAGE_FIELDS if turn.entry.get(name)}
        if "tool_calls" in message:
            message["tool_calls"] = _parsed(message["tool_calls"])
    return message


def _parsed(calls: Any) -> Any:
    """APIs log a call's arguments as JSON text, but templates expect an object."""
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise BadRecord("its tool_calls is not a list of objects")
    parsed = []
    for call in calls:
        function = call.get("function")
        if isinstance(function, dict) and isinstance(function.get("arguments"), str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(function["arguments"])
                call = call | {"function": function | {"arguments": arguments}}
        parsed.append(call)
    return parsed


def _shared(first: str, second: str) -> int:
    """How many characters two texts share at their start."""
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect(lengths, False, key=lambda length: first[:length] != second[:length])
