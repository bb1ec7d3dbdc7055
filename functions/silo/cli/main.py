"""The entry point: turns errors into messages and exit codes."""

import io
import os
import sys

from silo.cli.commands import app
from silo.cli.output import say
from silo.model.errors import SiloError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the locale.
    try:
        app(prog_name="silo")
    except Exception as error:
        if os.environ.get("SILO_DEBUG"):
            raise
        say(f"Error: {_explain(error)}")
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, SiloError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{error!r}. This is a bug in Silo. SILO_DEBUG=1 shows the details to report."
