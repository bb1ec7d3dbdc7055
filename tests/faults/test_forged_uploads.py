"""A client may stage anything. What it forges fails its own upload, and harms nothing else."""

import pytest
import zstandard

from silo.model.errors import Invalid
from silo.service.ingest.staged import MAX_STAGED_BYTES
from silo.store.chunks import digest
from silo.store.manifest import MAX_SHARD_BYTES
from silo.store.writer import PACK_HEADER
from tests.faults import hostile
from tests.faults.simulation.deployment import Deployment
from tests.support.trees import MIB

PACK = PACK_HEADER + b"abc"


@pytest.fixture
def upload():
    """Stages objects as no signed URL would let it, and returns the version as it ends."""

    def upload(shard, objects, files=1, size=3):
        call = deployment.operator.api.call
        new = {"name": "forged", "fingerprint": "0" * 64, "files": files, "bytes": size}
        id = call("POST", "/uploads", dict, new)["dataset"]["version_id"]
        for name, data in ({digest(shard): shard} | objects).items():
            deployment.s3.objects[f"work/uploads/{id}/{name}"] = data
        part = {"hash": digest(shard), "files": files, "bytes": size, "last": True}
        call("PUT", f"/uploads/{id}/parts/0", dict, part)
        deployment.run(deployment.scheduler.now + 600)
        assert not deployment.crashes
        return call("GET", f"/versions/{id}", dict)

    with Deployment(0) as deployment:
        yield upload


def shard_of(rows, pack=PACK):
    named = [[digest(pack) if value == "pack" else value for value in row] for row in rows]
    return zstandard.compress(hostile.lines(named))


def test_the_same_steps_store_an_honest_upload(upload):
    assert (
        upload(shard_of([["a", "file", *hostile.RAW]]), {digest(PACK): PACK})["state"] == "stored"
    )


@pytest.mark.parametrize("rows", hostile.FORGERIES.values(), ids=hostile.FORGERIES)
def test_a_forged_list_of_files_fails(upload, rows):
    files, size = sum(row[1] != "dir" for row in rows), sum(min(max(r[2], 0), MIB) for r in rows)
    version = upload(shard_of(rows), {digest(PACK): PACK}, files, size)
    assert (version["state"], version["manifest"]) == ("failed", None)
    assert "The service failed" not in version["error"]


@pytest.mark.parametrize("files", [0, 2])
def test_a_false_count_fails(upload, files):
    version = upload(shard_of([["a", "file", *hostile.RAW]]), {digest(PACK): PACK}, files)
    assert "do not add up" in version["error"]


def test_a_huge_declared_size_is_refused_at_once(upload):
    with pytest.raises(Invalid, match="at most"):
        upload(b"", {}, size=1 << 62)


@pytest.mark.parametrize("which", ["shard", "pack"])
def test_an_oversized_object_is_not_read_whole(upload, which):
    shard = shard_of([["a", "file", *hostile.RAW]])
    objects = {digest(shard if which == "shard" else PACK): bytearray(10 * MAX_STAGED_BYTES)}
    with hostile.memory_below(4 * MAX_STAGED_BYTES):
        assert "damaged" in upload(shard, objects)["error"]


def test_a_shard_that_is_a_bomb_fails(upload):
    shard = hostile.squeezed(b'["a","dir",0]\n' * (MIB // 14), MAX_SHARD_BYTES // MIB - 1)
    with hostile.memory_below(2.5 * MAX_SHARD_BYTES):
        assert "damaged" in upload(shard, {})["error"]


def test_a_chunk_that_is_a_bomb_fails(upload):
    frame = hostile.squeezed(bytes(MIB), 1024, declared=True)
    row = ["a", "file", MIB, 0, digest(bytes(MIB)), "pack", len(PACK_HEADER), len(frame)]
    pack = PACK_HEADER + frame
    with hostile.memory_below(16 * MIB):
        assert "damaged" in upload(shard_of([row], pack), {digest(pack): pack}, size=MIB)["error"]


def test_a_huge_name_is_refused_before_parts_are_held_together(upload):
    version = upload(shard_of([["x" * 30 * MIB, "file", 0]]), {}, size=0)
    assert version["state"] == "failed"
    assert len(version["error"]) < 2000
