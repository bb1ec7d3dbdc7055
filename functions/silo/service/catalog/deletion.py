"""Deleting datasets and versions, and undoing that. `collect` removes their bytes later."""

from collections.abc import Sequence

from msgspec.structs import replace
from pydantic import BaseModel, Field

from silo.aws.writes import Check, Create, Delete, Update
from silo.model.base import Name, now
from silo.model.datasets import UNDO_SECONDS, Dataset, DatasetInfo, Version
from silo.model.errors import Conflict, Invalid, NotFound
from silo.model.names import Ref, checked_name
from silo.service.accounts.access import Actor, find_id
from silo.service.catalog import datasets
from silo.service.catalog.lifecycle import announcement, commit_change, find_own
from silo.service.ingest import versions


class Restoring(BaseModel, extra="forbid"):
    name: str | None = Field(None, description="A new name, if the old one has been taken.")


def delete(actor: Actor, text: str) -> DatasetInfo:
    """Deletes the version named, or else the dataset. Its only version takes it along."""
    ref = Ref.parse(text)
    dataset = find_own(actor, ref)
    _, version = datasets.resolve(actor, text)
    _check_maker(actor, "delete", dataset, version if ref.version is not None else None)
    left = [v for v in _undeleted(actor, dataset) if v.id != version.id]
    due = versions.collection_due(dataset)
    if ref.version is not None and left:
        commit_change(
            actor,
            versions.announcement("Version Deleted", dataset, version, actor.user.email),
            versions.revise(dataset, **_pointers(dataset, left), due=due),
            Update(version, set={"deleted_at": now()}),
        )
        return datasets.describe(actor.org.id, dataset, replace(version, deleted_at=now()))
    versions.check_idle(dataset)
    commit_change(
        actor,
        announcement("Dataset Deleted", actor, dataset),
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
            f"Another dataset is now called {renamed.name!r}. Give this one a new name (--name).",
            field="name",
        )
    commit_change(
        actor,
        announcement("Dataset Restored", actor, renamed),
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
    commit_change(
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
    found = [d for d in table.by_id(Dataset, ids).values() if d.org == org and _restorable(d)]
    if not (actor.is_in(ref.org) and found):
        raise NotFound(
            f"No dataset {ref.name!r} was deleted in the last seven days. "
            "See `silo dataset list --deleted`, or name a @VERSION."
        )
    return max(found, key=lambda dataset: dataset.deleted_at or 0)


def _id_of(actor: Actor, ref: Ref) -> str:
    if not actor.is_in(ref.org):
        return ""
    return find_id(actor.cloud, actor.org.id, "dataset", ref.name) or ""


def _restorable(record: Dataset | Version) -> bool:
    return record.deleted_at is not None and now() < record.deleted_at + UNDO_SECONDS


def _undeleted(actor: Actor, dataset: Dataset) -> list[Version]:
    return [v for v in datasets.all_versions(actor.cloud, dataset) if not v.deleted_at]


def _check_maker(actor: Actor, verb: str, dataset: Dataset, version: Version | None) -> None:
    if actor.user.id not in (dataset.created_by, version and version.created_by):
        actor.require_owner(f"{verb} what someone else created")
