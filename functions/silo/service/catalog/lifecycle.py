"""What members do to a dataset that exists: cancel, retry, share, delete and restore."""

from collections.abc import Sequence

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.writes import Check, Create, Delete, Replace, Update, Write
from silo.model.base import Event, Name, now
from silo.model.datasets import UNDO_SECONDS, Access, Dataset, DatasetInfo, Version
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound
from silo.model.names import Ref, checked_name
from silo.model.sources import UploadSource
from silo.service.accounts.access import Actor, find_id
from silo.service.catalog import datasets
from silo.service.events import commit, event, left_to_sweep
from silo.service.ingest import imports, versions

RESENT_AT_ONCE = 1000


class Sharing(BaseModel, extra="forbid"):
    access: Access


class Restoring(BaseModel, extra="forbid"):
    name: str | None = Field(None, description="A new name, if the old one has been taken.")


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
    _commit(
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
    dataset = _own(actor, ref)
    actor.require_owner("change who may read a dataset")
    if ref.version is not None:
        raise Invalid("Access applies to all versions. Leave out the @VERSION.", field="dataset")
    if dataset.access != request.access:
        listed = datasets.public_name(dataset)
        _commit(
            actor,
            _announcement(f"Dataset Made {request.access.title()}", actor, dataset),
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


def delete(actor: Actor, text: str) -> DatasetInfo:
    """Deletes the version named, or else the dataset. Its only version takes it along."""
    ref = Ref.parse(text)
    dataset = _own(actor, ref)
    _, version = datasets.resolve(actor, text)
    _check_maker(actor, "delete", dataset, version if ref.version is not None else None)
    left = [v for v in _undeleted(actor, dataset) if v.id != version.id]
    due = versions.collection_due(dataset)
    if ref.version is not None and left:
        _commit(
            actor,
            versions.announcement("Version Deleted", dataset, version, actor.user.email),
            versions.revise(dataset, **_pointers(dataset, left), due=due),
            Update(version, set={"deleted_at": now()}),
        )
        return datasets.describe(actor.org.id, dataset, replace(version, deleted_at=now()))
    versions.check_idle(dataset)
    _commit(
        actor,
        _announcement("Dataset Deleted", actor, dataset),
        # It comes back private, since whoever restores it need not be an owner.
        versions.revise(dataset, deleted_at=now(), access="private", due=due),
        Delete(datasets.own_name(dataset)),
        Delete(datasets.public_name(dataset)),
        Create(datasets.deleted_name(dataset)),
    )
    deleted = replace(dataset, deleted_at=now(), access="private")
    return datasets.describe(actor.org.id, deleted, version)


def restore(actor: Actor, text: str, request: Restoring) -> DatasetInfo:
    ref = Ref.parse(text)
    named = actor.cloud.table.get(Dataset, id=_id_of(actor, ref))
    if named and named.org == actor.org.id and not named.deleted_at and ref.version is not None:
        if request.name:
            raise Invalid("A version keeps its dataset's name. Leave out --name.", field="name")
        return _restore_version(actor, named, ref.version)
    dataset = _find_deleted(actor, ref)
    left = _undeleted(actor, dataset)
    _check_maker(actor, "restore", dataset, left[0] if len(left) == 1 else None)
    if ref.version is not None and ref.version not in (version.number for version in left):
        raise Conflict(f"All of {dataset.name!r} is deleted. Restore it without a @VERSION first.")
    versions.check_idle(dataset)
    renamed = replace(dataset, name=checked_name(request.name or dataset.name))
    if find_id(actor.cloud, dataset.org, dataset.noun, renamed.name):
        raise Conflict(
            f"Another dataset is now called {renamed.name!r}. Give this one a new --name.",
            field="name",
        )
    _commit(
        actor,
        _announcement("Dataset Restored", actor, renamed),
        versions.revise(dataset, deleted_at=None, name=renamed.name),
        Delete(datasets.deleted_name(dataset), when={"id": dataset.id}),
        Create(datasets.own_name(renamed)),
    )
    return datasets.show(actor, dataset.id)


def _restore_version(actor: Actor, dataset: Dataset, number: int) -> DatasetInfo:
    version = datasets.numbered(actor.cloud, dataset, number)
    if version is None or not _restorable(version):
        raise NotFound(
            f"{dataset.name}@{number} was not deleted in the last seven days. "
            "See `silo dataset versions --deleted`."
        )
    _check_maker(actor, "restore", dataset, version)
    _commit(
        actor,
        versions.announcement("Version Restored", dataset, version, actor.user.email),
        versions.revise(dataset, **_pointers(dataset, [version, *_undeleted(actor, dataset)])),
        Check(datasets.number_of(version)),
        Update(version, set={"deleted_at": None}),
    )
    return datasets.show_version(actor, version.id)


def _pointers(dataset: Dataset, left: Sequence[Version]) -> dict[str, str | None]:
    """Where the dataset points once `left` are its versions."""
    newest = sorted(left, key=lambda version: -version.number)
    stored = next((version.id for version in newest if version.state == "stored"), None)
    undisturbed = (newest[0].id, stored) == (dataset.latest, dataset.stored)
    # An import builds on `stored`, and so does a retry.
    if dataset.collecting or not undisturbed:
        versions.check_idle(dataset)
    retryable = dataset.retryable if undisturbed else None
    return {"latest": newest[0].id, "stored": stored, "retryable": retryable}


def _find_deleted(actor: Actor, ref: Ref) -> Dataset:
    """By id, or the last one of that name to be deleted."""
    table, org = actor.cloud.table, actor.org.id
    names = table.query(Name, scope=org, noun=datasets.DELETED, prefix=f"{ref.name}/")
    ids = [*(name.id for name in names), _id_of(actor, ref)]
    ours = ref.org in (None, actor.org.name, org)
    found = [d for d in table.by_id(Dataset, ids).values() if d.org == org and _restorable(d)]
    if not (ours and found):
        raise NotFound(
            f"No dataset {ref.name!r} was deleted in the last seven days. "
            "See `silo dataset list --deleted`, or name a @VERSION."
        )
    return max(found, key=lambda dataset: dataset.deleted_at or 0)


def _id_of(actor: Actor, ref: Ref) -> str:
    ours = ref.org in (None, actor.org.name, actor.org.id)
    return (ours and find_id(actor.cloud, actor.org.id, "dataset", ref.name)) or ""


def _restorable(record: Dataset | Version) -> bool:
    return record.deleted_at is not None and now() < record.deleted_at + UNDO_SECONDS


def _undeleted(actor: Actor, dataset: Dataset) -> list[Version]:
    return [v for v in datasets.all_versions(actor.cloud, dataset) if not v.deleted_at]


def _latest(actor: Actor, text: str) -> tuple[Dataset, Version]:
    """Without a number, the newest version, whatever its state."""
    ref = Ref.parse(text)
    dataset = _own(actor, ref)
    if ref.version is not None:
        return dataset, datasets.resolve(actor, text)[1]
    return dataset, datasets.find_version(actor.cloud, actor.org.id, dataset.latest)[1]


def _own(actor: Actor, ref: Ref) -> Dataset:
    dataset = datasets.find_dataset(actor, ref)
    _check_own(actor, dataset)
    return dataset


def _check_own(actor: Actor, dataset: Dataset) -> None:
    if dataset.org != actor.org.id:
        raise Forbidden(f"Only members of {dataset.org_name!r} can change {dataset.name!r}.")


def _check_maker(actor: Actor, verb: str, dataset: Dataset, version: Version | None) -> None:
    if actor.user.id not in (dataset.created_by, version and version.created_by):
        actor.require_owner(f"{verb} what someone else created")


def _announcement(title: str, actor: Actor, dataset: Dataset) -> Event:
    return event(title, dataset.org, actor.user.email, dataset=dataset.id, name=dataset.name)


def _commit(actor: Actor, happened: Event, *writes: Write) -> None:
    if not commit(actor.cloud, happened, *writes):
        raise Conflict("The dataset was changed at the same moment. Try again.")
