"""Finding datasets and versions, as far as the caller may see them."""

from collections.abc import Iterable
from dataclasses import replace

from silo.aws.cloud import Cloud
from silo.model.base import Name, Page, moment
from silo.model.datasets import UNDO_SECONDS, Dataset, DatasetInfo, Version, VersionNumber
from silo.model.errors import Conflict, Invalid, NotFound
from silo.model.names import Ref, tidy
from silo.service.accounts.access import Actor, find_id
from silo.service.paging import Paging
from silo.store.manifest import Manifest

DELETED = "deleted"


def may_read(org: str, dataset: Dataset, version: Version | None = None) -> bool:
    """The one rule of who sees what. Outsiders see only the stored versions of public datasets."""
    if dataset.deleted_at or (version and version.deleted_at):
        return False
    if dataset.org == org:
        return True
    stored = version.state == "stored" if version else dataset.stored is not None
    return dataset.access == "public" and stored


def find_dataset(actor: Actor, ref: Ref) -> Dataset:
    cloud = actor.cloud
    org = find_id(cloud, Name.EVERYWHERE, "org", ref.org) if ref.org else actor.org.id
    dataset = cloud.table.get(Dataset, id=(org and find_id(cloud, org, "dataset", ref.name)) or "")
    if dataset is None or not may_read(actor.org.id, dataset):
        raise NotFound(
            f"There is no dataset {ref.name!r} in {ref.org or actor.org.name!r}. "
            "See `silo dataset list`."
        )
    return dataset


def resolve(actor: Actor, text: str) -> tuple[Dataset, Version]:
    """Without a number, the newest stored version, or else the newest."""
    ref = Ref.parse(text)
    dataset = find_dataset(actor, ref)
    if ref.version is None:
        version = actor.cloud.table.get(Version, id=dataset.stored or dataset.latest)
    else:
        version = numbered(actor.cloud, dataset, ref.version)
    if version and version.deleted_at and dataset.org == actor.org.id:
        raise NotFound(f"{dataset.name}@{version.number} was deleted. See `silo dataset restore`.")
    if version is None or not may_read(actor.org.id, dataset, version):
        raise NotFound(
            f"{dataset.name!r} has no version {ref.version}. See `silo dataset versions`."
        )
    return dataset, version


def numbered(cloud: Cloud, dataset: Dataset, number: int) -> Version | None:
    found = cloud.table.get(VersionNumber, dataset=dataset.id, number=number)
    return cloud.table.get(Version, id=found.id) if found else None


def all_versions(cloud: Cloud, dataset: Dataset) -> list[Version]:
    """The newest first, with those that are deleted but not yet collected."""
    return _versions(cloud, cloud.table.query(VersionNumber, dataset=dataset.id, backwards=True))


def find_version(cloud: Cloud, org: str, id: str) -> tuple[Dataset, Version]:
    version = cloud.table.get(Version, id=id)
    dataset = version and cloud.table.get(Dataset, id=version.dataset)
    if not (version and dataset and may_read(org, dataset, version)):
        raise NotFound(f"There is no version {id!r}. See `silo dataset list`.")
    return dataset, version


def show(actor: Actor, text: str) -> DatasetInfo:
    dataset, version = resolve(actor, text)
    behind = dataset.latest != version.id
    latest = actor.cloud.table.get(Version, id=dataset.latest) if behind else None
    return describe(actor.org.id, dataset, version, latest)


def show_version(actor: Actor, id: str) -> DatasetInfo:
    dataset, version = find_version(actor.cloud, actor.org.id, id)
    if not version.unchanged:
        return describe(actor.org.id, dataset, version)
    _, base = find_version(actor.cloud, actor.org.id, version.base or "")
    info = describe(actor.org.id, dataset, base)
    notes = describe(actor.org.id, dataset, version).notes
    return replace(info, unchanged=True, bytes_copied=version.bytes_copied, notes=notes)


def list_datasets(
    actor: Actor, paging: Paging, public: bool = False, prefix: str = "", deleted: bool = False
) -> Page[DatasetInfo]:
    """In order of name. `prefix` keeps those whose name starts with it."""
    if public and deleted:
        raise Invalid("Deleted datasets are never public. Ask for one or the other.")
    table, org = actor.cloud.table, actor.org.id
    scope, noun = Name.EVERYWHERE if public else org, DELETED if deleted else "dataset"
    page = table.page(Name, scope=scope, noun=noun, prefix=tidy(prefix), **paging)
    found = table.by_id(Dataset, (name.id for name in page.items))
    listed = [found[n.id] for n in page.items if deleted or may_read(org, found[n.id])]
    versions = table.by_id(Version, (id for d in listed for id in (d.stored, d.latest)))
    return Page(
        [describe(org, d, versions[d.stored or d.latest], versions.get(d.latest)) for d in listed],
        page.next,
    )


def list_versions(
    actor: Actor, text: str, paging: Paging, deleted: bool = False
) -> Page[DatasetInfo]:
    """The newest first. `deleted` adds those that members can still restore."""
    dataset, org = find_dataset(actor, Ref.parse(text)), actor.org.id
    page = actor.cloud.table.page(VersionNumber, dataset=dataset.id, backwards=True, **paging)
    everything = deleted and dataset.org == org
    found = _versions(actor.cloud, page.items)
    shown = [describe(org, dataset, v) for v in found if everything or may_read(org, dataset, v)]
    return Page(shown, page.next)


def describe(
    viewer: str, dataset: Dataset, version: Version, latest: Version | None = None
) -> DatasetInfo:
    inside = viewer == dataset.org
    deleted_at = version.deleted_at or dataset.deleted_at
    unstored = latest and latest.id != version.id and latest.state != "stored"
    return DatasetInfo(
        id=dataset.id,
        name=dataset.name,
        org=dataset.org_name,
        access=dataset.access,
        version=version.number,
        version_id=version.id,
        state=version.state,
        files=version.files,
        bytes=version.bytes,
        bytes_done=version.bytes_done,
        bytes_copied=version.bytes_copied,
        bytes_stored=version.bytes_stored,
        created_at=moment(version.created_at),
        source=version.source.location if inside else None,
        manifest=version.manifest,
        error=version.error,
        notes=list(version.notes) if inside else [],
        newer=latest.state if inside and latest and unstored else None,
        summary=version.summary,
        damaged=version.damaged,
        restorable_until=moment(deleted_at + UNDO_SECONDS) if deleted_at else None,
    )


def manifest_of(cloud: Cloud, version: Version) -> Manifest:
    if version.manifest is None:
        raise Conflict(f"Version {version.number} is {version.state}, so it has no files to read.")
    return Manifest(version.manifest, cloud.manifests(version.dataset).get)


def own_name(dataset: Dataset) -> Name:
    return Name(scope=dataset.org, noun=dataset.noun, name=dataset.name, id=dataset.id)


def public_name(dataset: Dataset) -> Name:
    name = f"{dataset.name}/{dataset.org_name}"
    return Name(scope=Name.EVERYWHERE, noun=dataset.noun, name=name, id=dataset.id)


def deleted_name(dataset: Dataset) -> Name:
    """Exists for just as long as the dataset can be restored."""
    noun = DELETED if dataset.noun == "dataset" else f"{DELETED} {dataset.noun}"
    return Name(scope=dataset.org, noun=noun, name=f"{dataset.name}/{dataset.id}", id=dataset.id)


def number_of(version: Version) -> VersionNumber:
    """Exists until the version is collected."""
    return VersionNumber(dataset=version.dataset, number=version.number, id=version.id)


def _versions(cloud: Cloud, numbers: Iterable[VersionNumber]) -> list[Version]:
    found = cloud.table.by_id(Version, (number.id for number in numbers))
    return sorted(found.values(), key=lambda version: -version.number)
