"""silo results find"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from silo.cli.app import Json, group
from silo.cli.output import say, show_table, when
from silo.model.text import size


@group("results").command()
def find(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A results folder, or one above or in it.")
    ],
    json: Json = False,
) -> None:
    """List the trained model files in a folder, by run."""
    from silo.cluster.results.models import find_models

    show_table(
        find_models(folder, warn=say),
        {
            "RUN": lambda file: file.run,
            "USER": lambda file: file.user,
            "SIZE": lambda file: size(file.bytes),
            "MODIFIED": lambda file: when(file.modified),
            "PATH": lambda file: file.path,
        },
        json=json,
        empty=f"No trained models in {folder}. They belong in USER/batchworkdir/RUN/model/.",
    )
