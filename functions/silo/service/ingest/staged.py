"""Checks one staged part of an upload, and stores the very bytes that it checked."""

import io
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.model.datasets import Version
from silo.model.errors import Damaged
from silo.model.messages import CheckUpload
from silo.service.catalog.datasets import manifest_of
from silo.service.ingest import versions
from silo.store.chunks import CHUNK_BYTES, Chunk, digest, place
from silo.store.manifest import read_shard
from silo.store.parts import PART_BYTES, PART_FILES
from silo.store.reader import plan_spans, unpack
from silo.store.rules import check_names
from silo.store.writer import PACK_BYTES, PACK_HEADER

MAX_STAGED_BYTES = PACK_BYTES + CHUNK_BYTES
MAX_CHUNKS = PART_FILES + PART_BYTES // CHUNK_BYTES


class StagedPart(msgspec.Struct):
    hash: str
    bytes: int


def check_upload(cloud: Cloud, message: CheckUpload) -> None:
    if not (found := versions.work_for(cloud, message)):
        return
    version, part = found[0], msgspec.json.decode(found[1], type=StagedPart)
    try:
        chunks, copied = _admit(cloud, version, part)
    except Damaged as error:
        raise Damaged(f"The upload arrived damaged: {error} Upload it again.") from error
    versions.finish_part(cloud, version, message.part, chunks, done=part.bytes, copied=copied)


def _admit(cloud: Cloud, version: Version, part: StagedPart) -> tuple[list[Chunk], int]:
    """Order and holes are checked when the parts are sealed together."""
    staging, packs = cloud.uploads(version.id), cloud.packs(version.dataset)
    chunks = read_shard(part.hash, partial(_read, staging))
    if not 0 < len(chunks) <= MAX_CHUNKS or not all(map(_is_plain, chunks)):
        raise Damaged("a part's list of files is malformed.")
    for chunk in chunks:
        check_names(chunk)
    if sum(chunk.length for chunk in chunks) != part.bytes:
        raise Damaged("a part is not the size that was declared.")
    base = cloud.table.get(Version, id=version.base or "")
    known = manifest_of(cloud, base).at(map(place, chunks)) if base else {}
    staged = defaultdict(list)
    for chunk in chunks:
        if chunk.size and _bytes_of(chunk) != _bytes_of(known.get(place(chunk))):
            staged[chunk.pack].append(chunk)

    def admit(name: str) -> None:
        pack = _read(staging, name)
        _check_pack(name, pack, staged[name])
        packs.put(name, pack)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(admit, staged))
    return chunks, sum(chunk.length for members in staged.values() for chunk in members)


def _read(staging: Folder, name: str) -> bytes:
    """Whatever is larger than a client may stage is cut short, and so fails its hash."""
    with staging.open(name, 0, MAX_STAGED_BYTES) as stream:
        return stream.read(MAX_STAGED_BYTES)


def _is_plain(chunk: Chunk) -> bool:
    """A stamp could make a later import keep these bytes in place of its source's."""
    if chunk.stamp or chunk.key:
        return False
    if not chunk.size:
        return not (chunk.offset or chunk.hash or chunk.pack or chunk.stored)
    return chunk.offset < chunk.size and len(chunk.pack) == 64 and chunk.pack.isalnum()


def _bytes_of(chunk: Chunk | None) -> tuple[object, ...] | None:
    return (chunk.hash, chunk.length, chunk.pack, chunk.position, chunk.stored) if chunk else None


def _check_pack(name: str, pack: bytes, chunks: list[Chunk]) -> None:
    """The chunks must fill the pack exactly, so that no byte of it goes unchecked."""
    distinct = {_bytes_of(chunk): chunk for chunk in chunks}  # Equal data can make one pack twice.
    [span, *others] = plan_spans(distinct.values(), gap=0)
    filled = not others and (span.start, span.end) == (len(PACK_HEADER), len(pack))
    if not (filled and pack.startswith(PACK_HEADER) and digest(pack) == name):
        raise Damaged(f"pack {name} is not what its part says.")
    stream = io.BytesIO(pack)
    stream.seek(span.start)
    for _ in unpack(stream, span):
        pass
