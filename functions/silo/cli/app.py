"""What is left of registering commands by decorator. `commands.py` lists them."""

from typer import Typer

from silo.cli.options import DatasetRef, Globs, Json, Org, ReplaceSource, Root, Wait, connect

__all__ = ["DatasetRef", "Globs", "Json", "Org", "ReplaceSource", "Root", "Wait", "connect"]
__all__ += ["app", "group"]

app = Typer()


def group(name: str) -> Typer:
    return app
