"""A cache root. Reading it needs no network, no token and no right to write.

ROOT/cluster.json                     which cluster this is
ROOT/datasets/ID/NUMBER/data/         a version's files
ROOT/datasets/ID/NUMBER/cache.json    what they are
ROOT/datasets/ID/NUMBER/manifest/     their hashes

A version's folder appears by one rename, so if it is there, it is whole.
"""

import os
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec
from msgspec import Struct

from silo.model.errors import Conflict, Damaged, Invalid, NotFound, SiloError
from silo.model.names import Ref
from silo.model.text import examples
from silo.store.disk import write_atomically

FORMAT = 1
T = TypeVar("T")


class Binding(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    url: str
    cluster: str
    name: str


class Label(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    dataset: str
    name: str
    org: str
    version: int
    version_id: str
    manifest: str
    files: int
    bytes: int


class Cached(NamedTuple):
    folder: Path
    label: Label

    @property
    def data(self) -> Path:
        return self.folder / "data"


class Root:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()

    @classmethod
    def at(cls, path: str | None) -> Self:
        if not path:
            raise Invalid("Say where the cache is with SILO_ROOT or --root.")
        return cls(Path(path))

    def binding(self) -> Binding | None:
        return _read(self.path / "cluster.json", Binding)

    def bind(self, wanted: Binding) -> None:
        """Two clusters in one root would take each other's caches for their own."""
        present = self.binding()
        if present and present.cluster != wanted.cluster:
            raise Conflict(
                f"{self.path} belongs to the cluster {present.name!r}, and this token to "
                f"{wanted.name!r}. Use another SILO_ROOT, or that cluster's token."
            )
        if present != wanted:
            write_atomically(self.path / "cluster.json", msgspec.json.encode(wanted), 0o644)

    def folder(self, dataset: str) -> Path:
        return self.path / "datasets" / dataset

    def get(self, dataset: str, version: int) -> Cached | None:
        return _cached(self.folder(dataset) / str(version))

    def cached(self, dataset: str = "*") -> list[Cached]:
        """Those that this user may read."""
        folders = (self.path / "datasets").glob(f"{dataset}/[0-9]*")
        return [cached for folder in folders if (cached := _cached(folder))]

    def find(self, text: str, org: str | None = None) -> Cached:
        """Without a number, the newest version here. `org` is where a bare name is looked up."""
        ref = Ref.parse(text)
        org = ref.org or org
        found = [
            cached
            for cached in self.cached()
            if ref.version in (None, (label := cached.label).version)
            and (ref.name == label.dataset or (ref.name == label.name and org in (None, label.org)))
        ]
        if not found:
            raise NotFound(
                f"{text!r} is not cached in {self.path}. Run `silo cache add` or `silo pull` first."
            )
        if len({cached.label.dataset for cached in found}) > 1:
            choices = sorted({f"{c.label.org}/{c.label.name}" for c in found})
            raise Invalid(f"{text!r} could be {examples(choices)}. Say which, or give its id.")
        return max(found, key=lambda cached: cached.label.version)


def _cached(folder: Path) -> Cached | None:
    try:
        label = _read(folder / "cache.json", Label)
    except PermissionError:
        return None
    return Cached(folder, label) if label and os.path.isdir(folder / "data") else None


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format") != FORMAT:
            raise SiloError(f"{path} has format {fields.get('format')}. Upgrade Silo to read it.")
        return msgspec.convert(fields, kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise Damaged(f"{path} is damaged ({error}). Delete it.") from error
