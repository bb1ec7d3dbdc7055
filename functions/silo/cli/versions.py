"""`silo dataset versions`, `cancel`, `retry`, `share`, `delete` and `restore`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from silo.cli.credentials import AccessKeyId, AwsProfile, HfToken, credentials
from silo.cli.datasets import changes_of, conclude, state_of
from silo.cli.options import DatasetRef, Json, Org, Wait, Yes, ask_first, connect
from silo.cli.output import print_json, say, show_table, when
from silo.model.text import size

if TYPE_CHECKING:
    from silo.model.datasets import DatasetInfo


def list_versions(
    dataset: DatasetRef,
    deleted: Annotated[bool, Option("--deleted", help="Also those that can be restored.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """List a dataset's versions."""
    show_table(
        connect(org).datasets.versions(dataset, deleted=deleted),
        {
            "VERSION": lambda v: v.version,
            "STATE": state_of,
            "FILES": lambda v: f"{v.files:,}",
            "SIZE": lambda v: size(v.bytes),
            "CHANGES": changes_of,
            "CREATED": lambda v: when(v.created_at),
        },
        json=json,
        empty="There are no versions.",
    )


def cancel(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """Cancel an import. What was copied is kept, for `silo dataset retry`."""
    stopped = connect(org).datasets.cancel(dataset)
    _report(stopped, json, f"Cancelled {stopped.label}. `silo dataset retry` takes it up again.")


def retry(
    dataset: DatasetRef,
    access_key_id: AccessKeyId = "",
    aws_profile: AwsProfile = "",
    hf_token: HfToken = False,
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Take up a failed or cancelled import where it stopped. Give its keys again."""
    silo = connect(org)
    resumed = silo.datasets.retry(dataset, **credentials(access_key_id, aws_profile, hf_token))
    conclude(silo, resumed, wait=wait, json=json)


def share(
    dataset: DatasetRef,
    public: Annotated[bool, Option("--public/--private", help="Whether everyone may read it.")],
    org: Org = None,
    json: Json = False,
) -> None:
    """Let every organisation read and cache a dataset, or only yours."""
    shared = connect(org).datasets.share(dataset, "public" if public else "private")
    opened = f"Every organisation can read {shared.org}/{shared.name}."
    closed = f"{shared.name} is private. Other organisations' caches of it are withdrawn."
    _report(shared, json, opened if public else closed)


def delete(dataset: DatasetRef, yes: Yes = False, org: Org = None, json: Json = False) -> None:
    """Delete a dataset or, with @VERSION, one version. It can be restored for seven days."""
    datasets = connect(org).datasets
    found, whole = datasets.get(dataset), "@" not in dataset
    what = f"every version of {found.name}" if whole else found.label
    ask_first(f"delete {what}, and withdraw its caches", yes)
    ref = found.id if whole else found.ref
    deleted = datasets.delete(ref)
    undo = f"Until {when(deleted.restorable_until)}, `silo dataset restore {ref}` undoes that."
    _report(deleted, json, f"Deleted {what}. {undo}")


def restore(
    dataset: DatasetRef,
    name: Annotated[str | None, Option(help="A new name, if the old one has been taken.")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Undo the deletion of a dataset or, with @VERSION, of one version."""
    restored = connect(org).datasets.restore(dataset, name=name)
    what = restored.label if "@" in dataset else restored.name
    _report(restored, json, f"Restored {what}. Ask for its caches again with `silo cache add`.")


def _report(dataset: "DatasetInfo", json: bool, message: str) -> None:
    if json:
        print_json(dataset)
    say(message)
