"""Turns a launch file's `command` into one line, and refuses where that would lose a step."""

import re
import shutil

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
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*=")
_SCRIPT = re.compile(r"\S+\.(?:py|sh)")

_OPENERS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "{", "!"])
_TAKE_ANYTHING = frozenset(
    [
        "echo",
        "printf",
        "export",
        "source",
        ".",
        "cd",
        "set",
        "unset",
        "true",
        ":",
        "mkdir",
        "touch",
        "rm",
        "ls",
        "cat",
        "pwd",
        "hostname",
        "date",
        "ulimit",
        "umask",
        "module",
        "nvidia-smi",
        "wait",
    ]
)
_WRAPPERS = frozenset(
    [
        "env",
        "time",
        "nohup",
        "exec",
        "nice",
        "timeout",
        "sudo",
        "srun",
        "mpirun",
        "mpiexec",
        "numactl",
        "taskset",
        "stdbuf",
        "xargs",
        "nsys",
        "apptainer",
        "singularity",
        "docker",
        "podman",
        "horovodrun",
    ]
)
_PROGRAMS = _TAKE_ANYTHING | frozenset(
    [
        "python",
        "python3",
        "torchrun",
        "accelerate",
        "deepspeed",
        "pip",
        "uv",
        "conda",
        "bash",
        "sh",
        "srun",
        "exit",
        "if",
        "for",
        "while",
        "then",
        "else",
        "fi",
        "do",
        "done",
    ]
)


def fold(command: str) -> str:
    """Line breaks become spaces, and comments go."""
    pieces: list[str] = []
    step: list[str] = []
    gap = broken = ""
    for kind, text in ((token.lastgroup, token[0]) for token in _TOKEN.finditer(command)):
        if kind == "stray":
            raise Invalid(f"The command has a {text} that is never closed.", field="command")
        if kind not in ("word", "operator"):
            gap = " "
            broken = broken or (kind if kind == "newline" or kind == "joint" else "")
            continue
        if kind == "operator":
            step = []
        else:
            if "<<" in re.sub(r"""'[^']*'|"[^"]*"|<<<""", "", text):
                raise Invalid("A here-document needs its lines. Put it in `script`, not `command`.")
            if broken == "newline" and _swallows(step, text):
                raise Invalid(
                    f"Folding the command into one line would make {text!r} an argument of "
                    f"{step[0]!r}. If it is a step, end the line before it with &&, or rename "
                    "`command` to `script`. If it is an argument, move it up a line.",
                    field="command",
                )
            if step or not (_ASSIGNMENT.match(text) or text in _OPENERS):
                step.append(text)
        pieces += [gap, _QUOTED_BREAK.sub(" ", text)]
        gap = broken = ""
    return "".join(pieces).strip()


def _swallows(step: list[str], word: str) -> bool:
    """Whether a line that starts with `word` looks like a step of its own."""
    if not step or word[0] in "-<>" or word.startswith(("2>", "1>", "&>")):
        return False
    if step[0] in _TAKE_ANYTHING:
        return True
    has_script = any(_SCRIPT.fullmatch(earlier) for earlier in step)
    awaits_program = step[0] in _WRAPPERS or step[1:2] == ["run"] or step[-1] == "-m"
    if awaits_program and not has_script and _PROGRAMS.isdisjoint(step[1:]):
        return False
    if word in _PROGRAMS or _VARIABLE.match(word):
        return True
    if step[-1].startswith("-") and "=" not in step[-1]:
        return False  # The value of an option.
    is_path = "/" in word or _SCRIPT.fullmatch(word)
    return bool(shutil.which(word)) and (has_script or not is_path)
