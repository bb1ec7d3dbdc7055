"""Finding datasets and versions, as far as the caller may see them."""

from dataclasses import replace

from silo.aws.cloud import Cloud
from silo.model.base import Name, Page, moment
from silo.model.datasets import Dataset, DatasetInfo, Version, VersionNumber
from silo.model.errors import Conflict, NotFound
from silo.model.names import Ref
from silo.service.access import Actor, find_id
from silo.service.paging import Paging
from silo.store.manifest import Manifest


def may_read(org: str, dataset: Dataset, version: Version | None = None) -> bool:
    """The one rule of who sees what. Outsiders see only the stored versions of public datasets."""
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
    id = dataset.stored or dataset.latest
    if ref.version is not None:
        numbered = actor.cloud.table.get(VersionNumber, dataset=dataset.id, number=ref.version)
        id = numbered.id if numbered else ""
    version = actor.cloud.table.get(Version, id=id)
    if version is None or not may_read(actor.org.id, dataset, version):
        raise NotFound(
            f"{dataset.name!r} has no version {ref.version}. See `silo dataset versions`."
        )
    return dataset, version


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
    return replace(info, unchanged=True, bytes_copied=version.bytes_copied)


def list_datasets(actor: Actor, paging: Paging, public: bool = False) -> Page[DatasetInfo]:
    table, org = actor.cloud.table, actor.org.id
    page = table.page(Name, scope=Name.EVERYWHERE if public else org, noun="dataset", **paging)
    found = table.by_id(Dataset, (name.id for name in page.items))
    listed = [found[n.id] for n in page.items if n.id in found and may_read(org, found[n.id])]
    versions = table.by_id(Version, (id for d in listed for id in (d.stored, d.latest)))
    return Page(
        [describe(org, d, versions[d.stored or d.latest], versions.get(d.latest)) for d in listed],
        page.next,
    )


def describe(
    viewer: str, dataset: Dataset, version: Version, latest: Version | None = None
) -> DatasetInfo:
    inside = viewer == dataset.org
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
        newer=latest.state
        if inside and latest and latest.id != version.id and latest.state != "stored"
        else None,
    )


def manifest_of(cloud: Cloud, version: Version) -> Manifest:
    if version.manifest is None:
        raise Conflict(f"Version {version.number} is {version.state}, so it has no files to read.")
    return Manifest(version.manifest, cloud.manifests(version.dataset).get)
