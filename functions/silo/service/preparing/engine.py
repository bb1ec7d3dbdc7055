"""Sets up the engine in the service. It runs nobody's code, and reads only the parent version."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NoReturn

import msgspec
import zstandard

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.packs import StoredPacks
from silo.model.datasets import Version
from silo.model.errors import Damaged, Invalid
from silo.model.prepared import MAX_TOKENIZER_BYTES, PreparedSource
from silo.prepare import parsing
from silo.prepare.engine import Engine
from silo.prepare.input.stored import StoredSource
from silo.prepare.tokenizer import TokenizerFiles
from silo.service.catalog import datasets
from silo.store.chunks import digest

CPU_SECONDS = 780
"""Short of the function's timeout, after which the part would be tried again in vain."""


class _Overtime(BaseException):
    """No `except Exception` on the way out may take this for a bad record."""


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
