"""Checks the published hash of a file that several workers copied.

Such a hash can only be taken from start to end. So the file's parts are followed by one more, an
empty piece at its end, which reads them back from the silo. Sealing waits for it like any.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from silo.aws.cloud import Cloud
from silo.aws.packs import StoredPacks
from silo.aws.writes import Delete, Replace, Update
from silo.model.base import now
from silo.model.datasets import Part, Version
from silo.model.errors import Invalid
from silo.model.messages import Copy
from silo.model.sources import HubSource, Mismatches
from silo.model.text import size
from silo.service.ingest import versions
from silo.service.ingest.origins import held_already
from silo.sources.hashes import PublishedHash, mismatch
from silo.store import parts
from silo.store.flow import batched
from silo.store.manifest import read_shard
from silo.store.parts import Entry, Piece
from silo.store.reader import read_in_order

MAX_BYTES = 50 * 10**9
"""What one Lambda can read back before its time is up."""
PART_FILES = 50
"""Few, because a part that meets a long rate limit starts again."""
TRIES = 3


def cut_for_hub(entries: Iterable[Entry]) -> Iterator[list[Piece]]:
    for is_split, run in groupby(entries, lambda entry: entry.size > parts.PART_BYTES):
        for batch in batched(run, 1 if is_split else PART_FILES):
            if batch[0].size > MAX_BYTES:
                raise Invalid(
                    f"{batch[0].key!r} is over {size(MAX_BYTES)}, the most whose hash can be "
                    "checked. Leave it out with --exclude, or use `silo dataset upload`."
                )
            yield from parts.cut_into_parts(batch)
            if is_split:
                yield [Piece(batch[0], batch[0].size, 0)]


def is_check(pieces: Sequence[Piece]) -> bool:
    return 0 < pieces[0].offset == pieces[0].entry.size


def check_if_whole(cloud: Cloud, version: Version, message: Copy, piece: Piece) -> None:
    """Called when a part is done. The last of a split file's sets its check going."""
    if isinstance(version.source, HubSource) and piece.entry.size > parts.PART_BYTES:
        check = _sibling(message, _count(piece.entry) - piece.offset // parts.PART_BYTES)
        if _copied(cloud, check, piece.entry):
            cloud.queues.send(check)


def check(cloud: Cloud, version: Version, message: Copy, entry: Entry) -> None:
    copied = _copied(cloud, message, entry)
    if not copied:
        return
    if held_already(cloud, version, [entry]) or _matches(cloud, version, copied, entry):
        versions.finish_part(cloud, version, message.part, [], done=0, copied=0)
        return
    _discard(cloud, version, message, copied, entry)
    before = cloud.table.get(Mismatches, version=version.id, part=message.part)
    count, expires = before.count + 1 if before else 1, now() + versions.WORK_KEPT
    cloud.table.write(
        Replace(Mismatches(version=version.id, part=message.part, count=count, expires=expires))
    )
    if count % TRIES == 0:
        raise Invalid(f"{mismatch(entry)} It was read {TRIES} times. Try again later.")
    cloud.queues.send(*(_sibling(message, part.number - message.part) for part in copied))


def _count(entry: Entry) -> int:
    return -(-entry.size // parts.PART_BYTES)


def _sibling(message: Copy, distance: int) -> Copy:
    return replace(message, part=message.part + distance, index=message.index + distance)


def _copied(cloud: Cloud, check: Copy, entry: Entry) -> list[Part]:
    """All of the file's parts in order, or none while any is missing."""
    numbers = range(check.part - _count(entry), check.part)
    found = cloud.table.get_many(Part, ({"version": check.version, "number": n} for n in numbers))
    return sorted(found, key=lambda part: part.number) if len(found) == len(numbers) else []


def _matches(cloud: Cloud, version: Version, copied: list[Part], entry: Entry) -> bool:
    get, published = cloud.work(version.id).get, PublishedHash(entry)
    chunks = (chunk for part in copied for chunk in read_shard(part.hash or "", get))
    for _, data in read_in_order(StoredPacks(cloud.packs(version.dataset)), chunks):
        published.update(data)
    return published.holds()


def _discard(cloud: Cloud, version: Version, check: Copy, copied: list[Part], entry: Entry) -> None:
    """Which part is wrong cannot be told, so all are copied again, here or by a retry."""
    unchecked = Delete(Part(version=version.id, number=check.part, hash=None), {"number": None})
    for part in copied:
        undone = {"parts_done": -1, "bytes_done": -min(parts.PART_BYTES, entry.size - part.offset)}
        cloud.table.write(
            unchecked,
            Delete(part, when={"hash": part.hash}),
            Update(version, add=undone, when=versions.RUNNING),
        )
