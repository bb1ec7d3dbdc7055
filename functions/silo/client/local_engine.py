"""Sets up the engine on this machine: fetches what a config names, and imports its hook."""

import importlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from blake3 import blake3

from silo.client import tokenizer_files
from silo.model.errors import Conflict, Invalid, needs_extra
from silo.prepare.config import Config, Data, split_hook
from silo.prepare.engine import Engine
from silo.prepare.hooks import HookFunction
from silo.prepare.input.folder import FolderSource
from silo.prepare.input.source import File, Source
from silo.prepare.report import Origin
from silo.store.chunks import digest

if TYPE_CHECKING:
    from silo.client import Silo


@contextmanager
def local_engine(
    config: Config, connect: Callable[[], "Silo"], rows: int | None = None
) -> Iterator[tuple[Engine, Origin]]:
    """`rows` says that only so many records of a Hugging Face dataset will be wanted."""
    tokenizer = tokenizer_files.resolve(config)
    origin: Origin = {"tokenizer": digest(msgspec.json.encode(tokenizer))}
    hook = None
    if config.own_hook:
        hook = _imported(config.read_hook)
        origin["hook"] = _code_digest(hook)
    data = config.data or Data(type="local")
    with ExitStack() as stack:
        source: Source
        if data.type == "local" or config.metadata_files:
            source = FolderSource(data.source, config)
        elif data.type == "huggingface":
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=_scratch(config)))
            source = _HubSource(data, config, Path(folder), rows)
        else:
            source, parent = _stored(connect(), data.source, config)
            origin |= parent
        yield Engine(config, tokenizer, source, hook), origin


class _HubSource(FolderSource):
    """What `load_dataset` gives, saved as Parquet so that every worker can read its own part."""

    def __init__(self, data: Data, config: Config, folder: Path, rows: int | None) -> None:
        if not data.source or not data.options.get("split"):
            raise Invalid("A huggingface source needs `source` and `split` in setup.data.")
        with needs_extra("huggingface"):
            import datasets
        self._name = f"{data.source} ({data.options['split']})"
        if not sys.stderr.isatty():
            datasets.disable_progress_bars()
        try:
            dataset = datasets.load_dataset(data.source, **data.options)
            if rows and (isinstance(dataset, datasets.IterableDataset) or rows < len(dataset)):
                dataset = dataset.take(rows)
            dataset.to_parquet(str(folder / "rows.parquet"), batch_size=1000)
        except Exception as error:
            raise Invalid(f"load_dataset failed on {self._name}: {error}") from error
        self._hash = blake3().update_mmap(folder / "rows.parquet").hexdigest()
        super().__init__(str(folder), config)

    def files(self) -> Iterator[File]:
        return (file._replace(stamp=self._hash) for file in super().files())

    def describe(self, path: str) -> str:
        return self._name


def _scratch(config: Config) -> Path:
    """Near the output, since /tmp is often small."""
    return next(folder for folder in config.output_path.parents if folder.exists())


def _stored(silo: "Silo", ref: str, config: Config) -> tuple[Source, Origin]:
    # Local input should not wait for an HTTP client to load.
    from silo.client.remote import RemoteVersion
    from silo.prepare.input.stored import StoredSource
    from silo.store.manifest import Manifest

    dataset = silo.datasets.get(ref)
    if dataset.manifest is None:
        raise Conflict(f"{dataset.label} is {dataset.state}, so it has no files to read.")
    remote = RemoteVersion(silo.api, dataset.version_id)
    source = StoredSource(Manifest(dataset.manifest, remote.get), remote, config.image_dir)
    return source, {"dataset": dataset.label, "version_id": dataset.version_id}


def _imported(name: str) -> HookFunction:
    module, function = split_hook(name)
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        hook: HookFunction = getattr(importlib.import_module(module), function)
    except Exception as error:
        raise Invalid(
            f"Cannot load the read_hook {name}: {error}. "
            "Its module must be in the working directory or on PYTHONPATH."
        ) from error
    return hook


def _code_digest(hook: HookFunction) -> str | None:
    """So that a resumed run does not mix the samples of two versions of a hook."""
    file = getattr(inspect.getmodule(hook), "__file__", None)
    return digest(Path(file).read_bytes()) if file else None
