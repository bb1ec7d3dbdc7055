"""Preparing a stored dataset in the service. It returns at once; `datasets.wait` follows it."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from silo.client.api import Api
from silo.client.staging import put_signed
from silo.model.datasets import DatasetInfo
from silo.model.errors import Invalid, needs_extra
from silo.model.prepared import MAX_TOKENIZER_BYTES, Lineage
from silo.model.text import size


@dataclass(frozen=True)
class Preparations:
    _api: Api

    def start(
        self,
        dataset: str,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        name: str | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        replace_source: bool = False,
        note: Callable[[str], None] = warnings.warn,
    ) -> DatasetInfo:
        """`config` is a YAML file or its contents. `dataset` takes the place of its source."""
        with needs_extra("prepare"):
            import zstandard

            from silo.client import tokenizer_files
            from silo.prepare import parsing
            from silo.prepare.hooks import Hook
            from silo.store.chunks import digest

            if isinstance(config, Mapping):
                settings = parsing.parse(dict(config), note)
            else:
                settings = parsing.load(Path(config), note)
        settings = settings.for_service(include=include, exclude=exclude)
        Hook(settings.read_hook, settings.read_hook_kwargs)  # Finds a mistake before the upload.
        tokenizer = msgspec.json.encode(tokenizer_files.resolve(settings))
        if len(tokenizer) > MAX_TOKENIZER_BYTES:
            limit = size(MAX_TOKENIZER_BYTES)
            raise Invalid(f"The service takes tokenizers of up to {limit}. Use `silo prepare`.")
        packed = zstandard.compress(tokenizer)
        upload = {"hash": digest(tokenizer), "size": len(packed)}
        put_signed(lambda: self._api.call("POST", "/tokenizers", list[str], upload)[0], packed)
        request = {
            "dataset": dataset,
            "config": settings.essence(),
            "tokenizer": upload["hash"],
            "name": name,
            "replace_source": replace_source,
        }
        return self._api.call("POST", "/preparations", DatasetInfo, request)

    def lineage(self, dataset: DatasetInfo) -> Lineage:
        return self._api.call("GET", f"/versions/{dataset.version_id}/lineage", Lineage)
