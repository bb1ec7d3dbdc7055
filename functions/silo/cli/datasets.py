"""`silo dataset list` and `show`, and how every command that makes a version ends."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from silo.cli.app import DatasetRef, Json, Org, Wait, connect, group
from silo.cli.output import say, show, show_table, when
from silo.cli.progress import progress
from silo.model.text import size

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.model.datasets import DatasetInfo


@group("dataset").command("list")
def list_datasets(
    public: Annotated[bool, Option("--public", help="Every organisation's public ones.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """List datasets."""
    show_table(
        connect(org).datasets.list(public),
        {
            "NAME": lambda d: f"{d.org}/{d.name}" if public else d.name,
            "VERSION": lambda d: d.version,
            "STATE": lambda d: d.state + (f" (next: {d.newer})" if d.newer else ""),
            "FILES": lambda d: f"{d.files:,}",
            "SIZE": lambda d: size(d.bytes),
            "ACCESS": lambda d: d.access,
            "ID": lambda d: d.id,
        },
        json=json,
        empty="There are no datasets yet. Run `silo dataset import s3://BUCKET`.",
    )


@group("dataset").command("show")
def show_dataset(
    dataset: DatasetRef, wait: Wait = False, org: Org = None, json: Json = False
) -> None:
    """Show a dataset's state."""
    silo = connect(org)
    conclude(silo, silo.datasets.get(dataset), wait=wait, json=json)


def conclude(silo: "Silo", dataset: "DatasetInfo", *, wait: bool, json: bool) -> None:
    if wait:
        dataset = watch(silo, dataset)
    fields = {
        "Name": dataset.name,
        "Id": dataset.id,
        "Version": dataset.version,
        "State": dataset.state,
        "Next version": dataset.newer,
        "Access": dataset.access,
        "Files": f"{dataset.files:,}",
        "Size": size(dataset.bytes),
        "Copied": size(dataset.bytes_copied),
        "Source": dataset.source,
        "Created": when(dataset.created_at),
        "Error": None if wait else dataset.error,
    }
    show(dataset, fields, json=json)
    for note in dataset.notes:
        say(f"Note: {note}")
    if dataset.unchanged:
        say(f"Nothing has changed, so version {dataset.version} is still the newest.")
    if wait and dataset.state != "stored":
        say(f"Error: {dataset.error or 'The import was cancelled.'}")
        raise Exit(1)


def watch(silo: "Silo", dataset: "DatasetInfo") -> "DatasetInfo":
    with progress() as update:
        return silo.datasets.wait(dataset, lambda d: update(d.name, d.state, d.bytes_done, d.bytes))
