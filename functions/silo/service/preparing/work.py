"""Does one part of a preparation. It runs nobody's code, and reads only the parent version."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import NoReturn

import msgspec
import zstandard
from msgspec import Struct

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.packs import StoredPacks
from silo.model.datasets import Version
from silo.model.errors import Damaged, Invalid, Unavailable
from silo.model.messages import Prepare
from silo.model.prepared import MAX_TOKENIZER_BYTES, PlanPreparation, PreparedSource
from silo.prepare import parsing
from silo.prepare.engine import Engine
from silo.prepare.input.stored import StoredSource
from silo.prepare.input.units import Unit
from silo.prepare.output.shuffle import Mix
from silo.prepare.results import Result
from silo.prepare.tokenizer import TokenizerFiles
from silo.service.catalog import datasets
from silo.service.ingest import versions
from silo.store.chunks import Chunk, digest
from silo.store.writer import PackWriter

CPU_SECONDS = 780
"""Short of the function's timeout, after which the part would be tried again in vain."""
Spills = list[tuple[str, int]]


class Count(Struct, tag=True):
    """Runs a unit only to learn how much of `token_limit` it takes."""

    unit: Unit


class Run(Struct, tag=True):
    unit: Unit
    room: int | None = None


class Shuffle(Struct, tag=True):
    mix: Mix
    spills: str
    """The hash of the mix's list of spills, which all the mixes of a folder share."""


class Store(Struct, tag=True):
    files: dict[str, bytes]


Task = Count | Run | Shuffle | Store


class _Overtime(BaseException):
    """No `except Exception` on the way out may take this for a bad record."""


def work(cloud: Cloud, message: Prepare) -> None:
    if not (found := versions.work_for(cloud, message)):
        return
    version, task = found[0], msgspec.json.decode(found[1], type=Task)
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


def result_name(part: int) -> str:
    return f"result-{part}"


def estimate(task: Task) -> int:
    """Until a part is done, the size of its input stands in for that of its output."""
    return task.unit.size if isinstance(task, Count | Run) else 0


def engine_for(cloud: Cloud, version: Version) -> Engine:
    assert isinstance(version.source, PreparedSource)
    # Asked each time, since a public parent may have been withdrawn.
    datasets.find_version(cloud, version.org, version.source.parent)
    return _engine(cloud, version.org, version.source)


@contextmanager
def time_limit() -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _Overtime

    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread gets signals. A Lambda's handler runs on it.
        return
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    except _Overtime:
        raise Invalid(
            "One part took longer than the service allows. Check the chat template for endless "
            "loops, store the input as smaller files, or use `silo prepare`."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@lru_cache(1)
def _engine(cloud: Cloud, org: str, source: PreparedSource) -> Engine:
    """A warm function keeps its compiled tokenizer from one part to the next."""
    _, parent = datasets.find_version(cloud, org, source.parent)
    config = parsing.parse(msgspec.json.decode(cloud.work(org).get(source.config)))
    packs = StoredPacks(cloud.packs(parent.dataset))
    files = StoredSource(datasets.manifest_of(cloud, parent), packs, config.image_dir)
    return Engine(config, _tokenizer(cloud.uploads(org), source.tokenizer), files)


def _tokenizer(uploads: Folder, hash: str) -> TokenizerFiles:
    try:
        with zstandard.ZstdDecompressor().stream_reader(uploads.get(hash)) as stream:
            data = stream.read(MAX_TOKENIZER_BYTES)
        if digest(data) != hash:
            raise Damaged("they do not match their hash")
        return msgspec.json.decode(data, type=TokenizerFiles)
    except (Damaged, ValueError, zstandard.ZstdError) as error:
        raise Invalid(
            "The tokenizer's files did not arrive whole. Run `silo dataset prepare` again."
        ) from error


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
