"""What members do to a dataset that exists: cancel, retry, share and report damage."""

from pydantic import BaseModel

from silo.aws.writes import Delete, Replace, Update, Write
from silo.model.base import Event, now
from silo.model.datasets import UNDO_SECONDS, Access, Dataset, DatasetInfo, Version
from silo.model.errors import Conflict, Forbidden, Invalid
from silo.model.names import Ref
from silo.model.sources import UploadSource
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.events import commit, commit_or_conflict, event, left_to_sweep
from silo.service.ingest import imports, versions

RESENT_AT_ONCE = 1000


class Sharing(BaseModel, extra="forbid"):
    access: Access


def cancel(actor: Actor, text: str) -> DatasetInfo:
    dataset, version = _latest(actor, text)
    if not versions.end(actor.cloud, version, "cancelled", {}, by=actor.user.email):
        raise Conflict(f"{dataset.name}@{version.number} is not importing, so nothing was stopped.")
    return datasets.show_version(actor, version.id)


def retry(actor: Actor, text: str, request: imports.Credentials) -> DatasetInfo:
    """Takes up a failed or cancelled version where it stopped."""
    cloud, (dataset, version) = actor.cloud, _latest(actor, text)
    versions.check_idle(dataset)
    label = f"{dataset.name}@{version.number}"
    if version.state == "stored":
        raise Conflict(f"{label} is stored, so there is nothing to retry.")
    if isinstance(version.source, UploadSource):
        raise Conflict(f"{label} was an upload. Run `silo dataset upload` again.")
    kept = dataset.retryable == version.id and dataset.epoch == version.epoch
    if not kept or now() >= version.created_at + UNDO_SECONDS:
        raise Conflict(
            f"{label} began over seven days ago, or the dataset has changed since. Import it again."
        )
    keys = imports.fresh_keys(actor, version, request)
    resumed = versions.progress() | {
        "state": "importing" if version.pages else "validating",
        "attempt": version.attempt + 1,
        "error": None,
        "keys": cloud.vault.lock(keys, version.id) if keys else None,
        "quota_bytes": versions.quota_for(actor, dataset),
    }
    commit_change(
        actor,
        versions.announcement("Import Retried", dataset, version, actor.user.email),
        versions.revise(dataset, writer=version.id, retryable=None),
        Update(version, set=resumed),
    )
    with left_to_sweep():
        versions.resend(cloud, version, RESENT_AT_ONCE)
    return datasets.show_version(actor, version.id)


def share(actor: Actor, text: str, request: Sharing) -> DatasetInfo:
    ref = Ref.parse(text)
    dataset = find_own(actor, ref)
    actor.require_owner("change who may read a dataset")
    if ref.version is not None:
        raise Invalid("Access applies to all versions. Leave out the @VERSION.", field="dataset")
    if dataset.access != request.access:
        listed = datasets.public_name(dataset)
        commit_change(
            actor,
            announcement(f"Dataset Made {request.access.title()}", actor, dataset),
            versions.revise(dataset, access=request.access),
            Replace(listed) if request.access == "public" else Delete(listed),
        )
    return datasets.show(actor, dataset.id)


def report_damage(actor: Actor, version_id: str) -> DatasetInfo:
    """Versions share packs, so from now on nothing that is stored already will be reused."""
    dataset, version = datasets.find_version(actor.cloud, actor.org.id, version_id)
    _check_own(actor, dataset)
    if version.manifest is None:
        raise Conflict(f"{dataset.name}@{version.number} has no stored files to be damaged.")
    commit(
        actor.cloud,
        versions.announcement("Version Damaged", dataset, version, actor.user.email),
        Update(dataset, add={"epoch": 1, "revision": 1}),
        Update(version, set={"damaged": True}),
    )
    return datasets.show_version(actor, version.id)


def find_own(actor: Actor, ref: Ref) -> Dataset:
    dataset = datasets.find_dataset(actor, ref)
    _check_own(actor, dataset)
    return dataset


def announcement(title: str, actor: Actor, dataset: Dataset) -> Event:
    return event(title, dataset.org, actor.user.email, dataset=dataset.id, name=dataset.name)


def commit_change(actor: Actor, happened: Event, *writes: Write) -> None:
    commit_or_conflict(actor.cloud, "The dataset", happened, *writes)


def _latest(actor: Actor, text: str) -> tuple[Dataset, Version]:
    """Without a number, the newest version, whatever its state."""
    ref = Ref.parse(text)
    dataset = find_own(actor, ref)
    if ref.version is not None:
        return dataset, datasets.resolve(actor, text)[1]
    return dataset, datasets.find_version(actor.cloud, actor.org.id, dataset.latest)[1]


def _check_own(actor: Actor, dataset: Dataset) -> None:
    if dataset.org != actor.org.id:
        raise Forbidden(f"Only members of {dataset.org_name!r} can change {dataset.name!r}.")
