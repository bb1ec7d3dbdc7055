"""Writes the table of commands in docs/commands.md: python -m tests.cli.reference"""

import inspect
from pathlib import Path

import typer.main

from silo.cli.commands import app

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
START = "## Commands\n"


def commands(command=None, path="silo"):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield path, command
    for name, child in sorted(getattr(command, "commands", {}).items()):
        yield from commands(child, f"{path} {name}")


def row(path, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = [_usage(p) for p in arguments]
    options = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
    flags = [name for p in options for name in (max(p.opts, key=len), *p.secondary_opts)]
    listed = " ".join(f"`{flag}`" for flag in flags if flag not in ("--json", "--org", "--root"))
    summary = " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split())
    return f"| `{' '.join([path, *usage])}` | {summary} | {listed} |\n"


def _usage(argument):
    word = argument.metavar or argument.name.upper()
    return word if argument.required or word.startswith("[") else f"[{word}]"


def page():
    head = PAGE.read_text().partition(START)[0]
    rows = "".join(row(*found) for found in commands())
    return f"{head}{START}\n| Command | What it does | Options |\n|---|---|---|\n{rows}"


if __name__ == "__main__":
    PAGE.write_text(page())
