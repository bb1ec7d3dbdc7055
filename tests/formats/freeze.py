"""Adds samples of today's formats: `python -m tests.formats.freeze [NAME]`.

Records of a new kind, or with new fields, are appended to records.jsonl. With NAME, a new folder
gets a stored dataset, and a local-mode folder with its cache root. Nothing is overwritten.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from silo.aws.writes import Create
from silo.cluster.results.folder import Input, NodeRecord, RunFolder, RunRecord
from silo.model.sources import InboxSource, Mismatches, Pause
from silo.service.accounts import access
from silo.service.ingest import versions
from tests.faults.scene import Scene
from tests.faults.simulation.deployment import Deployment
from tests.formats import sample
from tests.support.programs import local_up
from tests.support.trees import write_tree

ELSEWHERE = "/srv/silo"


def add_records():
    sample.RECORDS.touch()
    known = set(map(_shape, sample.records()))
    with sample.RECORDS.open("a") as file:
        for item in sorted(_every_write(), key=lambda item: item["record"]["S"]):
            if _shape(item) not in known:
                known.add(_shape(item))
                print(json.dumps(item, sort_keys=True), file=file)


def _every_write():
    written = []
    with Deployment(0) as deployment:
        deployment.table.changed = lambda before, after: written.append(after)
        scene, cloud = Scene(deployment), deployment.cloud
        # These come only from an inbox, or from a source that misbehaves.
        actor = access.act_in(access.identify(cloud, scene.tokens["owner"]), None)
        _, version = versions.begin(actor, "delivered", InboxSource(prefix="a/", marked_ms=1))
        later = version.created_at + 60
        cloud.table.write(
            Create(Pause(version=version.id, expires=later)),
            Create(Mismatches(version=version.id, part=2, count=1, expires=later)),
        )
    return filter(None, written)


def _shape(item):
    source = item.get("source", {}).get("M", {})
    return item["record"]["S"], frozenset(item), frozenset(source), str(source.get("kind"))


def add_folder(name):
    (out := sample.SAMPLES / name).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        files, local = write_tree(Path(scratch, "sample"), sample.FILES), Path(scratch, "local")
        (files / sample.LINK).symlink_to(sample.TARGET)
        (files / sample.FOLDER).mkdir()
        (files / sample.EXECUTABLE).chmod(0o755)
        with local_up(local) as stack:
            silo = stack.silo
            stored = silo.datasets.wait(silo.uploads.from_folder(files))
            silo.caches.wait(silo.caches.add(stored.ref, ["local"]))
        _record_run(RunFolder(local / "root/results/ada/trial/run-1"), stored)
        [dataset] = local.glob(f"buckets/*/*/datasets/{stored.id}")
        shutil.copytree(dataset, out / "dataset", ignore=shutil.ignore_patterns("*.meta.json"))
        for path in local.glob("state/*.json"):
            path.write_text(path.read_text().replace(str(local), ELSEWHERE))
        for path in local.glob("state/cognito*"):
            path.unlink()  # The emulator's key for a service that Silo does not use.
        with tarfile.open(out / "local.tar.xz", "w:xz") as archive:
            for part in ("buckets", "local.json", "lock", "root", "state"):
                archive.add(local / part, part, filter=_ownerless)


def _record_run(folder, stored):
    used = Input(
        written=stored.name,
        mount="/data",
        dataset=stored.id,
        name=stored.name,
        org=stored.org,
        version=stored.version,
        version_id=stored.version_id,
        manifest=stored.manifest,
    )
    run = {"id": "run-1", "experiment": "trial", "user": "ada", "cluster": "local", "nodes": 1}
    folder.create(
        RunRecord(**run, launch_file="a.isc", command="true", inputs=[used], created_at=1)
    )
    node = {"rank": 0, "attempt": 1, "host": "node-0", "process": "", "command": "true"}
    folder.write_node(NodeRecord(**node, started_at=1, ended_at=2, exit_code=0))


def _ownerless(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    add_records()
    for name in sys.argv[1:]:
        add_folder(name)
