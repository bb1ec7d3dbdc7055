"""Signed URLs: the only way in which anyone outside the service reads the silo."""

from collections import defaultdict
from typing import Annotated

from pydantic import BaseModel, Field

from silo.model.clusters import WANTED, Cache
from silo.model.datasets import ManifestLinks, Version
from silo.model.errors import NotFound
from silo.service import datasets
from silo.service.access import Actor, Agent
from silo.store.manifest import Manifest
from silo.store.reader import plan_spans

MAX_SPANS = 500


class WantedSpan(BaseModel, extra="forbid"):
    pack: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    start: int = Field(ge=0)
    end: int = Field(ge=1)
    path: str
    offset: int = Field(ge=0, description="With `path`, the place of the span's first chunk.")


class WantedSpans(BaseModel, extra="forbid"):
    spans: list[WantedSpan] = Field(max_length=MAX_SPANS)


def manifest_links(reader: Actor | Agent, id: str) -> ManifestLinks:
    version, outsider = readable(reader, id)
    manifest = datasets.manifest_of(reader.cloud, version)
    folder = reader.cloud.manifests(version.dataset)
    names = [manifest.name, *(shard.hash for shard in manifest.index.shards)]
    return ManifestLinks({name: folder.link(name) for name in names}, exact=outsider)


def pack_links(reader: Actor | Agent, id: str, request: WantedSpans) -> list[str]:
    version, outsider = readable(reader, id)
    folder = reader.cloud.packs(version.dataset)
    if not outsider:
        urls = {pack: folder.link(pack) for pack in {span.pack for span in request.spans}}
        return [urls[span.pack] for span in request.spans]
    # A pack can still hold files of a deleted version, so an outsider's link is for one range.
    _check_listed(datasets.manifest_of(reader.cloud, version), request.spans)
    return [folder.link(span.pack, (span.start, span.end)) for span in request.spans]


def readable(reader: Actor | Agent, id: str) -> tuple[Version, bool]:
    """The version, and whether it is read from outside its organisation."""
    table = reader.cloud.table
    if isinstance(reader, Actor):
        org = reader.org.id
    else:
        asked = table.get(Version, id=id)
        cache = asked and table.get(
            Cache, cluster=reader.cluster.id, dataset=asked.dataset, version=id
        )
        if not cache or cache.state not in WANTED:
            raise NotFound(f"No member has asked for {id!r} on this cluster. Run `silo cache add`.")
        org = cache.org
    _, version = datasets.find_version(reader.cloud, org, id)
    return version, version.org != org


def _check_listed(manifest: Manifest, spans: list[WantedSpan]) -> None:
    listed = defaultdict(list)
    nearby = manifest.around(((span.path, span.offset) for span in spans), reach=1)
    for run in plan_spans(nearby, gap=0):
        listed[run.pack].append((run.start, run.end))
    for span in spans:
        if not any(start <= span.start < span.end <= end for start, end in listed[span.pack]):
            raise NotFound(f"This version has no bytes {span.start}-{span.end} of {span.pack}.")
