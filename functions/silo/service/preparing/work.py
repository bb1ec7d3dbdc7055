"""Does one part of a preparation."""

import tempfile
from functools import partial
from pathlib import Path

import msgspec

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.model.datasets import Version
from silo.model.errors import Unavailable
from silo.model.messages import Prepare
from silo.model.prepared import PlanPreparation
from silo.prepare.results import Result
from silo.service.ingest import versions
from silo.service.preparing.engine import engine_for, time_limit
from silo.service.preparing.tasks import Count, Run, Shuffle, Store, Task, estimate, result_name
from silo.store.chunks import Chunk, digest
from silo.store.writer import PackWriter

Spills = list[tuple[str, int]]


def work(cloud: Cloud, message: Prepare) -> None:
    if not (found := versions.work_for(cloud, message)):
        return
    version, encoded = found
    task = msgspec.json.decode(encoded, type=Task)
    versions.check_size(version, version.files, version.bytes)
    with PackWriter(cloud.packs(version.dataset).put) as writer, time_limit():
        result = _do(cloud, version, task, writer)
    # Whoever else does this part gets the same result, so it does not matter who writes last.
    cloud.work(version.id).put(result_name(message.part), msgspec.json.encode(result))
    sizes = [chunk.size for chunk in writer.chunks if not chunk.offset]
    read = estimate(task)
    versions.finish_part(
        cloud,
        version,
        message.part,
        writer.chunks,
        done=sum(sizes),
        copied=read,
        files=len(sizes),
        bytes=sum(sizes) - read,
    )
    after = versions.in_progress(cloud, version.id)
    if after and not after.planned and after.parts_done == after.parts:
        cloud.queues.send(PlanPreparation(version.id))


def _do(cloud: Cloud, version: Version, task: Task, writer: PackWriter) -> Result:
    scratch = cloud.work(version.id)

    def store(path: str, data: bytes) -> None:
        writer.add_range(Chunk(path, "file", len(data)), data, {})

    if isinstance(task, Store):
        for path, data in task.files.items():
            store(path, data)
        return {}
    engine = engine_for(cloud, version)
    with tempfile.TemporaryDirectory() as folder:

        def ship(path: str) -> None:
            """Each file leaves the small disk as soon as it is written."""
            if isinstance(task, Run) and engine.config.shuffle:
                scratch.put(_spill_name(path), Path(folder, path).read_bytes())
            elif not isinstance(task, Count):
                store(path, Path(folder, path).read_bytes())
            Path(folder, path).unlink()

        if isinstance(task, Shuffle):
            task.mix.spills = msgspec.json.decode(scratch.get(task.spills), type=Spills)
            return engine.mix(task.mix, partial(_read_spill, scratch), Path(folder), ship)
        room = task.room if isinstance(task, Run) else None
        return engine.run(task.unit, Path(folder), room, ship)


def _spill_name(path: str) -> str:
    return f"spill-{digest(path.encode())}"


def _read_spill(scratch: Folder, path: str, offset: int, length: int) -> bytes:
    with scratch.open(_spill_name(path), offset, offset + length) as stream:
        if len(data := stream.read(length)) < length:
            raise Unavailable("Reading samples to shuffle ended early.")
        return data
