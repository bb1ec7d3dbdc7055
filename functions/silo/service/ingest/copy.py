"""Copies one part of a source into packs, reading only what the version before does not hold."""

import msgspec

from silo.aws.cloud import Cloud
from silo.model.datasets import Version
from silo.model.messages import Copy
from silo.service.ingest import split_files, versions, waits
from silo.service.ingest.origins import base_of, open_source
from silo.store.chunks import Chunk
from silo.store.parts import Piece, reads
from silo.store.paths import path_for
from silo.store.writer import PackWriter


def copy(cloud: Cloud, message: Copy) -> None:
    found = versions.work_for(cloud, message)
    if found is None:
        return
    version, pieces = found[0], msgspec.json.decode(found[1], type=list[Piece])
    if split_files.is_check(pieces):
        split_files.check(cloud, version, message, pieces[0].entry)
        return
    with waits.shared(cloud, version):
        chunks, copied = _copy(cloud, version, reads(pieces, version.source.RANGE_BYTES))
    done = sum(piece.length for piece in pieces)
    versions.finish_part(cloud, version, message.part, chunks, done=done, copied=copied)
    split_files.check_if_whole(cloud, version, message, pieces[0])


def _copy(cloud: Cloud, version: Version, ranges: list[Piece]) -> tuple[list[Chunk], int]:
    starts = [(_first_chunk(read), read) for read in ranges]
    base, stamps_hold = base_of(cloud, version)
    known = base.at(p for chunk, read in starts for p in read.places(chunk.path)) if base else {}
    wanted = []
    with PackWriter(cloud.packs(version.dataset).put) as writer:
        for chunk, read in starts:
            held = [known[place] for place in read.places(chunk.path) if place in known]
            if not read.length:
                writer.add(chunk)
            elif stamps_hold and _unchanged(held, chunk, read):
                writer.chunks += held
            else:
                wanted.append((chunk, read))
        bodies = open_source(cloud, version).read(read for _, read in wanted) if wanted else ()
        for (chunk, _), body in zip(wanted, bodies, strict=True):
            writer.add_range(chunk, body, known)
    return writer.chunks, sum(read.length for _, read in wanted)


def _first_chunk(read: Piece) -> Chunk:
    entry, path = read.entry, path_for(read.entry.key)
    key = "" if path == entry.key else entry.key
    if path.endswith("/"):
        return Chunk(path, "dir", 0)
    return Chunk(path, "file", entry.size, read.offset, stamp=entry.stamp, key=key)


def _unchanged(held: list[Chunk], first: Chunk, read: Piece) -> bool:
    same = (first.size, first.stamp, first.key)
    return sum(c.length for c in held if (c.size, c.stamp, c.key) == same) == read.length
