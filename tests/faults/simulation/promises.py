"""What users were promised. It reads the table and the bucket directly, as the format page says."""

import json
from collections import Counter

import zstandard

from silo.model.base import DAY
from tests.faults.simulation.origins import REFUSED, SMALL

UNDO = 7 * DAY
RUNNING = ("validating", "importing")
FAIR_REASONS = (
    REFUSED,
    "failed 5 times",
    "stopped making progress",
    "do not match the hash that the Hub publishes",
    "Damage was found in the version that this one builds on",
    "Run `silo dataset retry` later",
)
"""Each names something that the weather or a user did. Any other is the service's own doing."""


class Broken(BaseException):
    """Not an `Exception`, so that no handler takes it for a fault to ride out."""


def require(condition, promise):
    if not condition:
        raise Broken(promise)


def field(item, name):
    [(kind, value)] = item.get(name, {"NULL": None}).items()
    return int(value) if kind == "N" else value


class Promises:
    def __init__(self, deployment, origins):
        self._deployment, self._origins = deployment, origins
        self._table, self._objects = deployment.table, deployment.s3.objects
        self._trees, self._numbers, self._needs, self._owed = {}, {}, {}, set()
        self._table.changed, deployment.s3.deleting = self._changed, self._deleting
        self._ever_deleted, self._mended, self.seen = set(), set(), Counter()

    def tree_of(self, version):
        return self._trees[version]

    def delivered(self, version, tree):
        require(tree == self._trees[version], f"a cluster gets {version} exactly")

    def unreadable(self, version, error):
        item = self._get(version, "version")
        mended = version in self._mended  # A fill that began before a mending may start again.
        require(mended or not self._is_live(item), f"a cluster can read {version}: {error}")

    def check_settled(self):
        """Once the weather has cleared, and everything has had time to end."""
        for crash in self._deployment.crashes:
            raise Broken("no handler meets an error that was not injected") from crash
        for item in self._table.items():
            name = f"{field(item, 'pk')}/{field(item, 'sk')}"
            require("due" not in item, f"no work is left on {name}")
            require("writer" not in item and "keys" not in item, f"{name} is let go")
            require(field(item, "state") not in (*RUNNING, "queued", "downloading"), f"{name} ends")
        for version in filter(self._is_live, self._all("Version")):
            self._check_stored(version)
        for dataset in self._all("Dataset"):
            self._check_pointer(dataset)
        self._check_events()

    def litter(self):
        """Objects in the silo that no version needs."""
        live = (field(v, "id") for v in self._all("Version") if self._is_live(v))
        needed = {path for id in live for path in self._needs[id]}
        return {path for path in self._objects if path.startswith("silo/")} - needed

    def unfollowed(self):
        """Versions that were stored while a cluster followed, and were never asked for there."""
        return [
            (cluster, id)
            for cluster, dataset, id in sorted(self._owed)
            if not self._get(cluster, f"cache#{dataset}#{id}")
            and self._never_deleted(self._get(id, "version"))
        ]

    def _changed(self, before, after):
        kind = field(after or before or {}, "record")
        if kind in ("Version", "Dataset") and after and "deleted_at" in after:
            self._ever_deleted.add(field(after, "id"))
        if kind != "Version":
            return
        require(after, "a version's record stays")
        id, state, was = (
            field(after, "id"),
            field(after, "state"),
            before and field(before, "state"),
        )
        if not before:
            source = field(after, "source")
            name = field(source, "fingerprint") or field(source, "exclude")[0]["S"]
            self._trees[id] = self._origins.trees[name]
        require(was != "stored" or state == "stored", f"{id} stays stored")
        if state == "failed" != was:
            reason = field(after, "error") or ""
            require(any(fair in reason for fair in FAIR_REASONS), f"{id} fails fairly: {reason}")
        if state == "stored" != was:
            self._stored(after)
        elif "manifest" in after and after["manifest"] != before["manifest"]:
            self.seen["mended"] += 1
            self._mended.add(id)
            self._check_stored(after)
        if state != was and state not in RUNNING:
            self.seen["unchanged" if field(after, "unchanged") else state] += 1

    def _stored(self, version):
        id, dataset = field(version, "id"), field(version, "dataset")
        if field(version, "unchanged"):
            base = self._get(field(version, "base"), "version")
            same = self._is_live(base) and self._trees[field(base, "id")] == self._trees[id]
            require(same, f"{id} is called unchanged only if it is")
            return
        number = dataset, field(version, "number")
        require(self._numbers.setdefault(number, id) == id, f"{number} has one content")
        self._check_stored(version)
        follows = self._table.partitions.get(f"follows#{dataset}", {}).values()
        self._owed |= {(field(follow, "cluster"), dataset, id) for follow in follows}

    def _check_stored(self, version):
        id, folder = field(version, "id"), f"silo/datasets/{field(version, 'dataset')}"
        needs = self._needs[id] = set()

        def read(path):
            require(f"{folder}/{path}" in self._objects, f"{id} has its {path}")
            needs.add(f"{folder}/{path}")
            return self._objects[f"{folder}/{path}"]

        label = json.loads(read(f"versions/{field(version, 'number')}.json"))
        for manifest in (label["manifest"], field(version, "manifest")):
            require(_restore(manifest, read) == self._trees[id], f"{id} is byte-exact")

    def _deleting(self, path):
        self.seen["collected objects"] += 1
        for id in self._numbers.values():
            version = self._get(id, "version")
            if self._is_live(version) and path.split("/")[2] == field(version, "dataset"):
                self._check_stored(version)
                require(path not in self._needs[id], f"{path} stays while {id} needs it")

    def _check_pointer(self, dataset):
        own = [v for v in self._all("Version") if v["dataset"] == dataset["id"]]
        stored = [v for v in own if self._is_live(v) and "deleted_at" not in v]
        newest = max(stored, key=lambda version: field(version, "number"), default={})
        if "deleted_at" not in dataset:
            require(dataset.get("stored") == newest.get("id"), "a name means the newest version")

    def _check_events(self):
        heard = {detail["event"]: (kind, detail) for kind, detail in self._deployment.published}
        require(
            heard.keys() == {field(e, "id") for e in self._all("Event")}, "events are published"
        )
        stored = [d["version_id"] for kind, d in heard.values() if kind == "Version Stored"]
        require(sorted(stored) == sorted(self._numbers.values()), "each version is announced once")

    def _is_live(self, version):
        records = version, self._get(field(version, "dataset"), "dataset")
        deletions = [field(record, "deleted_at") for record in records if "deleted_at" in record]
        kept = all(self._deployment.scheduler.now < at + UNDO for at in deletions)
        return kept and field(version, "state") == "stored" and not field(version, "unchanged")

    def _never_deleted(self, version):
        return not {field(version, "id"), field(version, "dataset")} & self._ever_deleted

    def _get(self, pk, sk):
        return self._table.partitions.get(pk, {}).get(sk)

    def _all(self, kind):
        return [item for item in self._table.items() if field(item, "record") == kind]


def _restore(manifest, read):
    tree = {}
    for shard in json.loads(read(f"manifests/{manifest}"))["shards"]:
        for line in zstandard.decompress(read(f"manifests/{shard['hash']}")).splitlines():
            path, _, size, *rest = json.loads(line)
            tree.setdefault(path, b"")
            if size:
                offset, _, pack, position, stored = rest[:5]
                data = read(f"packs/{pack}")[position:][:stored]
                plain = stored == min(SMALL["CHUNK_BYTES"], size - offset)
                tree[path] += data if plain else zstandard.decompress(data)
    return tree
