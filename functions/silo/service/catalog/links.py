"""Signed URLs: the only way in which anyone outside the service reads the silo."""

from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field

from silo.model.clusters import WANTED, Cache
from silo.model.datasets import ManifestLinks, Version
from silo.model.errors import Damaged, NotFound
from silo.service.accounts.access import Actor, Agent
from silo.service.catalog import datasets
from silo.service.fleet import caches
from silo.store.chunks import Place
from silo.store.manifest import Manifest

MAX_SPANS = 500


class WantedSpan(BaseModel, extra="forbid"):
    pack: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    start: int = Field(ge=0)
    end: int = Field(ge=1)
    first: Place = Field(description="The least path and offset of the span's chunks.")
    last: Place = Field(description="The greatest.")


class WantedSpans(BaseModel, extra="forbid"):
    spans: list[WantedSpan] = Field(max_length=MAX_SPANS)


def manifest_links(reader: Actor | Agent, id: str) -> ManifestLinks:
    version, outsider = readable(reader, id)
    folder = reader.cloud.manifests(version.dataset)
    names = [version.manifest or ""]
    with suppress(Damaged):  # The reader meets the damage itself, and can tell it from an outage.
        names += [shard.hash for shard in datasets.manifest_of(reader.cloud, version).index.shards]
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
    cloud = reader.cloud
    if isinstance(reader, Actor):
        _, version = datasets.find_version(cloud, reader.org.id, id)
        return version, version.org != reader.org.id
    asked = cloud.table.get(Version, id=id)
    cache = asked and cloud.table.get(
        Cache, cluster=reader.cluster.id, dataset=asked.dataset, version=id
    )
    if cache and cache.state in WANTED:
        dataset, version = datasets.find_version(cloud, cache.org, id)
        # A cache is marked withdrawn only at a heartbeat, which a cluster need never send.
        if caches.may_stay(cache, dataset, version, reader.cluster):
            return version, version.org != cache.org
    if cache and cache.state == "failed":
        raise NotFound(f"The cache of {id!r} has failed. `silo cache list` says why.")
    raise NotFound(f"No member has asked for {id!r} on this cluster. Run `silo cache add`.")


def _check_listed(manifest: Manifest, spans: list[WantedSpan]) -> None:
    """Each span must be chunks of this version, end to end."""
    packs = {span.pack for span in spans}
    starts = [(shard.path, shard.offset) for shard in manifest.index.shards]
    between = (start for start in starts if any(s.first < start <= s.last for s in spans))
    nearby = manifest.around([*(span.first for span in spans), *between])
    lengths = {(c.pack, c.position): c.stored for c in nearby if c.pack in packs}
    for span in spans:
        position = span.start
        while position < span.end and (length := lengths.get((span.pack, position))):
            position += length
        if not span.start < span.end == position:
            raise NotFound(f"This version has no bytes {span.start}-{span.end} of {span.pack}.")
