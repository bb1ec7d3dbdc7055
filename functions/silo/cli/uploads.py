"""`silo dataset upload`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from silo.cli.datasets import conclude
from silo.cli.options import Globs, Json, Org, ReplaceSource, Wait, connect
from silo.cli.progress import progress


def upload(
    folder: Annotated[Path, Argument(metavar="DIR")],
    name: Annotated[str | None, Option(help="[default: the folder's]")] = None,
    include: Globs = None,
    exclude: Globs = None,
    follow_symlinks: Annotated[
        bool, Option("--follow-symlinks", help="Send what links outside the folder point to.")
    ] = False,
    replace_source: ReplaceSource = False,
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Upload a folder. Run it again to resume, or to add a version."""
    silo = connect(org)
    with progress() as update:
        dataset = silo.uploads.from_folder(
            folder,
            name=name,
            include=include or (),
            exclude=exclude or (),
            follow_symlinks=follow_symlinks,
            replace_source=replace_source,
            watch=lambda done, total: update(str(folder), "uploading", done, total),
        )
    conclude(silo, dataset, wait=wait, json=json)
