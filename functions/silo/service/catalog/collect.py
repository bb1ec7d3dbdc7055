"""Removes from the silo what no version needs any more.

Why nothing is lost:

- The collector is the dataset's one `writer`, so no import can write or reuse a pack meanwhile.
  Its lease outlasts its Lambda, so it is dead before anyone else takes over.
- A version loses the record that `restore` needs before it loses any bytes.
- The finished parts of the version that can be retried are kept. What its slow workers write
  later is not, but they can record nothing once it has been retried.
- If any manifest that is needed cannot be read, nothing is removed.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.writes import Delete, Update
from silo.model.base import DAY, MINUTE, now
from silo.model.datasets import UNDO_SECONDS, Dataset, Part, Version
from silo.model.errors import Damaged
from silo.model.names import new_id
from silo.service.catalog import datasets
from silo.service.events import commit, event, logger
from silo.service.ingest import versions
from silo.store.flow import ahead
from silo.store.manifest import Manifest, read_shard

LEASE = 7 * MINUTE
BUSY_WAIT = 10 * MINUTE
THREADS = 16


class _OutOfTime(Exception):
    """The next sweep goes on from here."""


def collect(cloud: Cloud, dataset: Dataset, until: int) -> None:
    """Starts no step after `until`."""
    if dataset.due is None or not dataset.due <= now() < until:
        return
    if dataset.writer and not dataset.collecting:
        later = Update(dataset, set={"due": now() + BUSY_WAIT}, when={"writer": dataset.writer})
        cloud.table.write(later)
        return
    lease = new_id("gc")
    if not cloud.table.write(versions.revise(dataset, writer=lease, due=now() + LEASE)):
        return
    # After an unforeseen error a request may still be in flight, so the lease is left to run out.
    due: int | None
    try:
        due = _Collection(cloud, dataset, until).run()
    except _OutOfTime:
        due = now()
    except Damaged:
        logger.exception("A damaged dataset was not collected", dataset=dataset.id)
        due = now() + DAY
    released = {"writer": None, "due": due}
    cloud.table.write(Update(dataset, set=released, add={"revision": 1}, when={"writer": lease}))


class _Collection:
    def __init__(self, cloud: Cloud, dataset: Dataset, until: int) -> None:
        self._cloud, self._dataset, self._until = cloud, dataset, until
        self._deadlines: list[int] = []

    def run(self) -> int | None:
        """Returns when there will be more to collect."""
        cloud, dataset = self._cloud, self._dataset
        gone = self._has_lapsed(dataset.deleted_at)
        if gone:
            cloud.table.write(Delete(datasets.deleted_name(dataset)))
        packs: set[str] = set()
        manifests: set[str] = set()
        labels: set[str] = set()
        for version in datasets.all_versions(cloud, dataset):
            if gone or self._has_lapsed(version.deleted_at):
                self._forget(version)
            elif version.manifest:
                for manifest in self._manifests_of(version):
                    manifests |= {manifest.name, *(shard.hash for shard in manifest.index.shards)}
                    packs |= self._packs_of(version, manifest)
                labels.add(f"{version.number}.json")
            elif version.id == dataset.retryable:
                packs |= self._packs_for_retry(version)
        self._remove(cloud.silo / dataset.id / "versions", labels)
        self._remove(cloud.manifests(dataset.id), manifests)
        self._remove(cloud.packs(dataset.id), packs)
        return None if gone else min(self._deadlines, default=None)

    def _has_lapsed(self, since: int | None) -> bool:
        if since is None:
            return False
        if since + UNDO_SECONDS <= now():
            return True
        self._deadlines.append(since + UNDO_SECONDS)
        return False

    def _forget(self, version: Version) -> None:
        """The record stays, so that a cluster which was offline still hears of the deletion."""
        self._check_time()
        dataset = self._dataset
        emptied = {"manifest": None, "summary": None, "notes": ()}
        commit(
            self._cloud,
            event("Version Collected", dataset.org, dataset=dataset.id, version_id=version.id),
            Delete(datasets.number_of(version)),
            Update(version, set=emptied | {"deleted_at": version.deleted_at or dataset.deleted_at}),
        )

    def _manifests_of(self, version: Version) -> Iterator[Manifest]:
        """A mending that was cancelled or outrun leaves the label naming an equal manifest."""
        yield (own := datasets.manifest_of(self._cloud, version))
        with suppress(Damaged):
            label = (self._cloud.silo / version.dataset / "versions").get(f"{version.number}.json")
            if (labelled := msgspec.json.decode(label)["manifest"]) != own.name:
                yield Manifest(labelled, own.get)

    def _packs_of(self, version: Version, manifest: Manifest) -> set[str]:
        """The answer is saved, so that a long history is worked through over several sweeps."""
        saved, name = self._cloud.work(version.id), f"packs-{manifest.name}"
        try:
            return msgspec.json.decode(saved.get(name), type=set[str])
        except Damaged:
            self._check_time()
        packs = _packs_in((shard.hash for shard in manifest.index.shards), manifest.get)
        saved.put(name, msgspec.json.encode(packs))
        return packs

    def _packs_for_retry(self, version: Version) -> set[str]:
        if self._has_lapsed(version.created_at):
            self._cloud.table.write(Update(self._dataset, set={"retryable": None}))
            return set()
        parts = self._cloud.table.query(Part, version=version.id)
        return _packs_in((p.hash for p in parts if p.hash), self._cloud.work(version.id).get)

    def _remove(self, folder: Folder, needed: set[str]) -> None:
        def unneeded() -> Iterator[str]:
            for name in folder.names():
                if name not in needed:
                    self._check_time()
                    yield name

        with ThreadPoolExecutor(THREADS) as pool:
            for _ in ahead(pool, folder.delete, unneeded(), THREADS):
                pass

    def _check_time(self) -> None:
        if now() >= self._until:
            raise _OutOfTime


def _packs_in(shards: Iterable[str], get: Callable[[str], bytes]) -> set[str]:
    def packs(shard: str) -> set[str]:
        return {chunk.pack for chunk in read_shard(shard, get)}

    with ThreadPoolExecutor(THREADS) as pool:
        return {pack for found in ahead(pool, packs, shards, THREADS) for pack in found}
