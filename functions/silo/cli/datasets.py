"""`silo dataset list` and `show`, and how every command that makes a version ends."""

from shlex import quote
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from silo.cli.options import DatasetRef, Json, Org, Wait, connect
from silo.cli.output import say, show, show_table, when
from silo.cli.progress import progress
from silo.model.text import size

if TYPE_CHECKING:
    from silo.client import Silo
    from silo.model.datasets import DatasetInfo


def list_datasets(
    public: Annotated[bool, Option("--public", help="Every organisation's public ones.")] = False,
    deleted: Annotated[bool, Option("--deleted", help="Those that can be restored.")] = False,
    prefix: Annotated[str, Option(help="Only names that start with this.")] = "",
    org: Org = None,
    json: Json = False,
) -> None:
    """List datasets."""
    show_table(
        connect(org).datasets.list(public, prefix=prefix, deleted=deleted),
        {
            "NAME": lambda d: f"{d.org}/{d.name}" if public else d.name,
            "VERSION": lambda d: d.version,
            "STATE": lambda d: state_of(d) + (f" (next: {d.newer})" if d.newer else ""),
            "FILES": lambda d: f"{d.files:,}",
            "SIZE": lambda d: size(d.bytes),
            "ACCESS": lambda d: d.access,
            "ID": lambda d: d.id,
        },
        json=json,
        empty="No dataset matches."
        if public or deleted or prefix
        else "There are no datasets yet. Run `silo dataset import s3://BUCKET`.",
    )


def show_dataset(
    dataset: DatasetRef, wait: Wait = False, org: Org = None, json: Json = False
) -> None:
    """Show a dataset's state. Without a @VERSION, --wait follows the newest import."""
    silo = connect(org)
    found = silo.datasets.get(dataset)
    if wait and found.newer and "@" not in dataset:
        found = next(silo.datasets.versions(found.id))
    conclude(silo, found, wait=wait, json=json)


def conclude(silo: "Silo", dataset: "DatasetInfo", *, wait: bool, json: bool) -> None:
    """Shows the version, once it has ended if `wait` is set, and says what to do next."""
    if wait:
        dataset = watch(silo, dataset)
    fields = {
        "Name": dataset.name,
        "Id": dataset.id,
        "Version": dataset.version,
        "State": state_of(dataset),
        "Next version": dataset.newer,
        "Access": dataset.access,
        "Files": f"{dataset.files:,}",
        "Size": size(dataset.bytes),
        "Types": types_of(dataset),
        "Changes": changes_of(dataset),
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
    if not wait and dataset.newer == "failed":
        say(f"A later import failed. {_following(silo, dataset)} says why.")
    elif not wait and (dataset.newer or dataset.state) in ("validating", "importing"):
        say(f"Follow it with {_following(silo, dataset)}.")


def state_of(dataset: "DatasetInfo") -> str:
    if dataset.restorable_until:
        return f"deleted (restore by {when(dataset.restorable_until)})"
    return "damaged" if dataset.damaged else dataset.state


def types_of(dataset: "DatasetInfo") -> str:
    types = dataset.summary.types if dataset.summary else []
    return ", ".join(f"{each.suffix} {size(each.bytes)}" for each in types[:5])


def changes_of(dataset: "DatasetInfo") -> str:
    if not (dataset.summary and (changes := dataset.summary.changes)):
        return ""
    return f"+{changes.added:,} ~{changes.changed:,} -{changes.removed:,} since @{changes.since}"


def watch(silo: "Silo", dataset: "DatasetInfo") -> "DatasetInfo":
    try:
        with progress() as update:
            return silo.datasets.wait(
                dataset, lambda d: update(d.name, d.state, d.bytes_done, d.bytes)
            )
    except KeyboardInterrupt:
        say(
            f"The import goes on. Follow it with {_following(silo, dataset)}, "
            "or stop it with `silo dataset cancel`."
        )
        raise


def _following(silo: "Silo", dataset: "DatasetInfo") -> str:
    # No version is named, since one that turns out unchanged gives its number back.
    org = f" --org {quote(silo.api.org)}" if silo.api.org else ""
    return f"`silo dataset show {dataset.id} --wait{org}`"
