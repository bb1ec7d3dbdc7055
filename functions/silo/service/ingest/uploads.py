"""Takes a version from a client, which stages it part by part. Nothing staged is trusted."""

from typing import Annotated

from pydantic import BaseModel, Field

from silo.model.datasets import IN_PROGRESS, Dataset, Noun, Version
from silo.model.errors import Conflict, Invalid, NotFound
from silo.model.sources import UploadSource
from silo.model.uploads import UploadInfo
from silo.service.accounts.access import Actor, find_id
from silo.service.catalog import datasets
from silo.service.ingest import versions
from silo.service.ingest.staged import MAX_STAGED_BYTES, StagedPart
from silo.store.parts import PART_BYTES, PART_FILES

Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Note = Annotated[str, Field(max_length=4000)]


class Contents(BaseModel, extra="forbid"):
    fingerprint: Hash = Field(description="Sending the same one again resumes the upload.")
    files: int = Field(ge=0)
    bytes: int = Field(ge=0)
    notes: list[Note] = Field(default=[], max_length=10)


class NewUpload(Contents):
    name: str
    replace_source: bool = False


class StagedObject(BaseModel, extra="forbid"):
    hash: Hash
    size: int = Field(ge=1, le=MAX_STAGED_BYTES)


class NewPart(BaseModel, extra="forbid"):
    hash: Hash = Field(description="Of the part's manifest shard, staged after its packs.")
    files: int = Field(ge=0, le=PART_FILES, description="Those that start in this part.")
    bytes: int = Field(ge=0, le=PART_BYTES)
    last: bool


def start(actor: Actor, request: NewUpload) -> UploadInfo:
    return describe(actor, *begin(actor, request.name, request, request.replace_source))


def begin(
    actor: Actor, name: str, contents: Contents, replace_source: bool, noun: Noun = "dataset"
) -> tuple[Dataset, Version]:
    """Opens an upload, or finds the one to resume. What is too large is refused unsent."""
    source = UploadSource(fingerprint=contents.fingerprint)
    if unfinished := _own_unfinished(actor, find_id(actor.cloud, actor.org.id, noun, name), source):
        return unfinished
    dataset, version = versions.begin(
        actor, name, source, replace_source=replace_source, notes=contents.notes, noun=noun
    )
    try:
        versions.check_size(version, contents.files, contents.bytes)
    except Invalid as error:
        versions.fail(actor.cloud, version.id, str(error))
        raise
    return dataset, version


def _own_unfinished(
    actor: Actor, dataset_id: str | None, source: UploadSource
) -> tuple[Dataset, Version] | None:
    """The user's upload of these same files. One of other files gives way to the new upload."""
    cloud = actor.cloud
    dataset = cloud.table.get(Dataset, id=dataset_id or "")
    version = dataset and versions.in_progress(cloud, dataset.latest)
    if not (
        dataset and version and version.org == actor.org.id and version.created_by == actor.user.id
    ):
        return None
    if version.source == source:
        return dataset, version
    if isinstance(version.source, UploadSource) and not version.planned:
        versions.end(cloud, version, "cancelled", {}, by=actor.user.email)
    return None


def link(actor: Actor, id: str, request: StagedObject) -> str:
    _, version = _find(actor, id)
    _check_open(version)
    return actor.cloud.uploads(version.id).put_link(request.hash, request.size)


def add_part(actor: Actor, id: str, number: int, request: NewPart) -> UploadInfo:
    """Parts come in order. Sending one again changes nothing."""
    dataset, version = _find(actor, id)
    if number >= version.parts:
        _check_open(version)
        if number > version.parts:
            raise Conflict(f"Send part {version.parts} first.")
        added = versions.add_page(
            actor.cloud,
            version,
            [StagedPart(request.hash, request.bytes)],
            files=request.files,
            bytes=request.bytes,
            cursor=None if request.last else "more",
        )
        version = added or _find(actor, id)[1]
    info = datasets.describe(actor.org.id, dataset, version)
    return UploadInfo(info, version.parts, version.planned, None)


def describe(actor: Actor, dataset: Dataset, version: Version) -> UploadInfo:
    base = actor.cloud.table.get(Version, id=version.base or "")
    return UploadInfo(
        datasets.describe(actor.org.id, dataset, version),
        version.parts,
        version.planned,
        datasets.describe(actor.org.id, dataset, base) if base else None,
    )


def _find(actor: Actor, id: str) -> tuple[Dataset, Version]:
    dataset, version = datasets.find_version(actor.cloud, actor.org.id, id)
    if not isinstance(version.source, UploadSource) or version.created_by != actor.user.id:
        raise NotFound(f"You have no upload {id!r}.")
    return dataset, version


def _check_open(version: Version) -> None:
    if version.state not in IN_PROGRESS:
        raise Conflict(version.error or f"The upload is {version.state}. Start it again.")
    if version.planned:
        raise Conflict("The upload has had its last part.")
