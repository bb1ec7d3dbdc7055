"""Starting a preparation, and telling what a prepared version was made from."""

from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, Field

from silo.aws.packs import StoredPacks
from silo.model.datasets import IN_PROGRESS, Dataset, DatasetInfo, Version
from silo.model.errors import Invalid, NotFound
from silo.model.names import MAX_NAME, checked_name
from silo.model.prepared import (
    LINEAGE_PATH,
    MAX_TOKENIZER_BYTES,
    Lineage,
    PlanPreparation,
    PreparedSource,
)
from silo.prepare import parsing
from silo.service.accounts.access import Actor, find_id
from silo.service.catalog import datasets
from silo.service.events import left_to_sweep
from silo.service.ingest import versions
from silo.store.chunks import digest
from silo.store.reader import read_in_order

SUFFIX = "-prepared"

Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$", description="BLAKE3, before compression.")]


class TokenizerUpload(BaseModel, extra="forbid"):
    hash: Hash
    size: int = Field(gt=0, le=MAX_TOKENIZER_BYTES, description="After compression with zstd.")


class Preparation(BaseModel, extra="forbid"):
    dataset: str = Field(max_length=400)
    config: dict[str, Any] = Field(description="The sections setup, processing and dataset.")
    tokenizer: Hash
    name: str | None = None
    replace_source: bool = False


def link_tokenizer(actor: Actor, request: TokenizerUpload) -> list[str]:
    return [actor.cloud.uploads(actor.org.id).put_link(request.hash, request.size)]


def start(actor: Actor, request: Preparation) -> DatasetInfo:
    cloud, org = actor.cloud, actor.org.id
    parent, stored = datasets.resolve(actor, request.dataset)
    datasets.manifest_of(cloud, stored)
    if len(msgspec.json.encode(request.config)) > parsing.MAX_CONFIG_BYTES:
        raise Invalid("A config can have at most 1 MiB.", field="config")
    sections = parsing.parse(request.config).for_service().essence()
    config = msgspec.json.encode(sections)
    source = PreparedSource(
        parent=stored.id,
        parent_name=parent.name if parent.org == org else f"{parent.org_name}/{parent.name}",
        config=digest(config),
        tokenizer=request.tokenizer,
    )
    name = checked_name(request.name or parent.name[: MAX_NAME - len(SUFFIX)] + SUFFIX)
    if earlier := _made_already(actor, name, source):
        return earlier
    cloud.work(org).put(source.config, config)
    dataset, version = versions.begin(actor, name, source, replace_source=request.replace_source)
    with left_to_sweep():
        cloud.queues.send(PlanPreparation(version.id))
    return datasets.describe(org, dataset, version)


def lineage(actor: Actor, version_id: str) -> Lineage:
    dataset, version = datasets.find_version(actor.cloud, actor.org.id, version_id)
    if not isinstance(version.source, PreparedSource):
        raise NotFound(f"{dataset.name}@{version.number} was not made by a preparation.")
    following = datasets.manifest_of(actor.cloud, version).starting_at(LINEAGE_PATH)
    chunks = takewhile(lambda chunk: chunk.path == LINEAGE_PATH, following)
    packs = StoredPacks(actor.cloud.packs(dataset.id))
    text = b"".join(data for _, data in read_in_order(packs, chunks))
    return msgspec.json.decode(text, type=Lineage)


def _made_already(actor: Actor, name: str, source: PreparedSource) -> DatasetInfo | None:
    cloud, org = actor.cloud, actor.org.id
    if dataset := cloud.table.get(Dataset, id=find_id(cloud, org, "dataset", name) or ""):
        version = cloud.table.get(Version, id=dataset.writer or dataset.stored or "")
        # A later epoch means that damage was found, which preparing again mends.
        if version and version.source == source and version.epoch == dataset.epoch:
            info = datasets.describe(org, dataset, version)
            return replace(info, unchanged=version.state not in IN_PROGRESS)
    return None
