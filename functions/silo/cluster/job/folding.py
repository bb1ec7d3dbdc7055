"""Turns a launch file's `command` into one line, and refuses where that could lose a step."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field

from silo.model.errors import Invalid

_TOKEN = re.compile(
    r"""(?P<joint>\\[ \t]*(?:\n|\Z))
      | (?P<newline>\n)
      | (?P<space>[^\S\n]+)
      | (?P<comment>\#[^\n]*)
      | (?P<operator>&&|\|\||\|&?|;+|&(?!>)|[()])
      | (?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\\(?![ \t]*(?:\n|\Z)).|[<>]&|&>|[^\s'"\\&|;()])+)
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_BREAK = re.compile(r"[ \t]*(?:\\[ \t]*\n\s*|\n\s*(?=--?\w))")
_NO_HERE_DOCUMENT = re.compile(r"""'[^']*'|"[^"]*"|<<<""")

_OPENER = "if|then|elif|else|while|until|do|[{!]"
_TAKES_ANYTHING = (
    r"echo|printf|export|source|\.|:|cd|set|unset|true|mkdir|touch|rm|ls|cat|pwd|hostname|date"
    "|ulimit|umask|module|nvidia-smi|wait"
)
_WRAPPER = (
    "env|time|nohup|exec|nice|timeout|sudo|srun|mpirun|mpiexec|horovodrun|numactl|taskset|stdbuf"
    "|xargs|nsys|profile|apptainer|singularity|docker|podman|uv|poetry|pixi|conda|mamba|run"
    "|bash|sh"
)
_PYTHON = r"(.*/)?(python[\d.]*|torchrun|accelerate|deepspeed)"
_SCRIPT = r""".*\.py["']?"""
_OPTION = "-[^=]*"
_PROGRAM = (
    rf"{_OPENER}|{_TAKES_ANYTHING}|{_PYTHON}|pip3?|uv|conda|bash|sh|srun|exit|for|fi|done"
    r"""|\[+|.*\.(py|sh)["']?|.*\bbin/.*|[A-Z_][A-Z0-9_]*=.*"""
)
_ARGUMENT = r"""(?x)
    ["']?[\d\[{].* | ["']?[+~]*[\w.@/]+=.*            # 8, [1,2], Hydra's model.depth=50
  | [A-Z_]+\.[A-Z_.]+                                 # Detectron's SOLVER.BASE_LR
  | .*\.(ya?ml|jsonl?|toml|txt|csv|cfg|gin|pth?|ckpt|sif)["']?
  | ["']?(/|~/|\w+://|\$\{?\w*(DIR|PATH|ARGS|OPTS|FLAGS|@)).*"""


@dataclass(frozen=True)
class _Token:
    text: str
    start: int
    is_operator: bool
    follows_space: bool
    follows_break: bool
    """A line break without a backslash."""
    indent: int
    """Of its line."""


@dataclass
class _Step:
    """One program and its arguments, as far as they have been read."""

    indent: int = 0
    words: list[str] = field(default_factory=list)
    """From its program on."""
    variables: list[str] = field(default_factory=list)
    """Those that it sets before its program."""

    def add(self, word: str, indent: int) -> None:
        if self.words:
            self.words.append(word)
        elif assigned := re.match(r"([A-Za-z_]\w*)=", word):
            self.variables.append(assigned[1])
        elif not _is(_OPENER, word):
            self.words, self.indent = [word], indent

    def goes_on_with(self, word: str, indent: int) -> bool:
        """Whether a line that starts with `word` is surely no step of its own."""
        words = self.words
        if not words or _is(r"(-|[12&]?[<>]).*", word) or self._awaits_program():
            return True
        if _is(_SCRIPT, word):
            launched = words[0][0] == "$" or self._has(f"{_PYTHON}|run")
            return launched and not (self._has(_SCRIPT) or _is(_TAKES_ANYTHING, words[0]))
        if _is(_PROGRAM, word):
            return False
        is_indented = indent > self.indent
        is_value = is_indented and _is(_OPTION, words[-1])
        if not is_value and (_is(r"\./[^.]*", word) or shutil.which(os.path.expanduser(word))):
            return False
        if _is(_TAKES_ANYTHING, words[0]):
            return _is(_OPTION, words[-1]) and _is(_ARGUMENT, word)
        return is_indented or _is(_ARGUMENT, word)

    def _awaits_program(self) -> bool:
        """After `python -m`, or `srun` and nothing but its options."""
        words = self.words
        if words[-1] == "-m" and self._has(f"{_PYTHON}|run") and not self._has(_SCRIPT):
            return True
        return all(
            _is(rf"{_WRAPPER}|[-\d].*|\w+=.*|.*\.sif", word)
            or (_is(_OPTION, before) and not _is(rf"""{_PROGRAM}|\./.*|["'].*""", word))
            for before, word in zip(["", *words], words, strict=False)
        )

    def _has(self, pattern: str) -> bool:
        return any(_is(pattern, word) for word in self.words)


def fold(command: str) -> str:
    """Line breaks become spaces, and comments go."""
    pieces: list[str] = []
    step, enclosing = _Step(), list[_Step]()
    is_undecided = False
    for token in _tokens(command):
        starts_line = token.follows_break or is_undecided
        if token.text == "(":
            enclosing.append(step)
        if token.is_operator:
            step = enclosing.pop() if token.text == ")" and enclosing else _Step()
        elif token.follows_space or pieces[-1:] != [")"]:  # Else it goes on, as in $(pwd)/data.
            if starts_line:
                _check_break(step, token.text, token.indent, command[token.start :])
            step.add(token.text, token.indent)
        if "<<" in _NO_HERE_DOCUMENT.sub("", token.text):
            raise Invalid("A here-document needs its lines. Put it in `script`, not `command`.")
        pieces += [" " if token.follows_space else "", _QUOTED_BREAK.sub(" ", token.text)]
        # A line that starts like `https_proxy=x pip` shows what it is only at its next word.
        is_undecided = starts_line and bool(step.words) and _is(r"\w+=.*", token.text)
    return "".join(pieces).strip()


def _tokens(command: str) -> Iterator[_Token]:
    """The words and operators, each with what was skipped before it."""
    skipped: set[str | None] = set()
    indent = None
    for found in _TOKEN.finditer(command):
        kind, start = found.lastgroup, found.start()
        if kind == "stray":
            raise Invalid(f"The command has a {found[0]} that is never closed.", field="command")
        if kind not in ("word", "operator"):
            skipped.add(kind)
            continue
        if indent is None or skipped & {"newline", "joint"}:
            indent = start - command.rfind("\n", 0, start)
        yield _Token(
            text=found[0],
            start=start,
            is_operator=kind == "operator",
            follows_space=bool(skipped),
            follows_break="newline" in skipped,
            indent=indent,
        )
        skipped.clear()


def _check_break(step: _Step, word: str, indent: int, rest: str) -> None:
    advice = "end the line before it with &&, or rename `command` to `script`"
    if not step.goes_on_with(word, indent):
        raise Invalid(
            f"Folding the command into one line would make {word!r} an argument of "
            f"{step.words[0]!r}. If it is a step, {advice}. If it is an argument, move it up.",
            field="command",
        )
    if step.words or re.match(r"\w+=", word):
        return
    for name in step.variables:  # `A=1 program $A` reads $A before it is set.
        if re.search(rf"\$\{{?{name}\b", rest):
            raise Invalid(
                f"Folding the command into one line would leave ${name} unset. At {word!r}, "
                f"{advice}.",
                field="command",
            )


def _is(pattern: str, word: str) -> bool:
    return bool(re.fullmatch(pattern, word, re.DOTALL))
