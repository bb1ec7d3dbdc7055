"""A cache root. Reading it needs no network, no token and no right to write.

ROOT/cluster.json                     which cluster this is
ROOT/datasets/ID/NUMBER/data/         a version's files
ROOT/datasets/ID/NUMBER/cache.json    what they are
ROOT/datasets/ID/NUMBER/manifest/     their hashes
ROOT/datasets/ID/NUMBER/holds/        who is using them
ROOT/datasets/ID/NUMBER/withdrawn     if it is there, nobody new may
ROOT/results/                         the results root, unless the cluster has another

A version's folder appears by one rename, so if it is there, it is whole.
"""

import os
from pathlib import Path
from stat import S_IROTH
from typing import NamedTuple, Self, TypeVar

import msgspec
from msgspec import Struct

from silo.model.errors import Conflict, Damaged, Invalid, NotFound, SiloError
from silo.model.names import Ref, is_id
from silo.model.text import examples

FORMAT = 1
HOLDS, WITHDRAWN = "holds", "withdrawn"
T = TypeVar("T")


class Binding(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    url: str
    cluster: str
    name: str
    org: str = ""
    shared: bool = False
    results_root: str | None = None


class Label(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    dataset: str
    name: str
    org: str
    org_id: str
    version: int
    version_id: str
    manifest: str
    files: int
    folders: int
    bytes: int

    @property
    def ref(self) -> str:
        return f"{self.dataset}@{self.version}"

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


class Cached(NamedTuple):
    folder: Path
    label: Label
    withdrawn: bool = False

    @property
    def data(self) -> Path:
        return self.folder / "data"


class Root:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.datasets = self.path / "datasets"

    @classmethod
    def at(cls, path: str | None) -> Self:
        if not path:
            raise Invalid("Say where the cache is with SILO_ROOT or --root.")
        return cls(Path(path))

    def binding(self) -> Binding | None:
        return read_json(self.path / "cluster.json", Binding)

    def bound(self) -> Binding:
        if binding := self.binding():
            return binding
        raise NotFound(
            f"{self.path} is not a cluster's root. Check SILO_ROOT, or start `silo agent` there."
        )

    def results(self) -> Path:
        """Where runs write. Nothing there is ever evicted."""
        return Path(self.bound().results_root or self.path / "results")

    def bind(self, wanted: Binding) -> None:
        """Two clusters in one root would take each other's caches for their own."""
        present = self.binding()
        if present and present.cluster != wanted.cluster:
            raise Conflict(
                f"{self.path} belongs to the cluster {present.name!r}, and this token to "
                f"{wanted.name!r}. Use another SILO_ROOT, or that cluster's token."
            )
        if present != wanted:
            from silo.store.disk import write_atomically  # Readers start faster without it.

            write_atomically(self.path / "cluster.json", msgspec.json.encode(wanted), 0o644)

    def folder(self, dataset: str) -> Path:
        return self.datasets / dataset

    def staging(self, dataset: str, version: int) -> Path:
        return self.folder(dataset) / f".fill-{version}"

    def claims(self, dataset: str, version: int) -> Path:
        return self.folder(dataset) / f".claim-{version}"

    def tree(self, dataset: str, version: int) -> Cached | None:
        """Even one that is withdrawn."""
        return read_cached(self.folder(dataset) / str(version))

    def trees(self, dataset: str = "*") -> list[Cached]:
        folders = self.datasets.glob(f"{dataset}/[0-9]*")
        return [tree for f in folders if f.name.isdigit() and (tree := read_cached(f))]

    def get(self, dataset: str, version: int) -> Cached | None:
        tree = self.tree(dataset, version)
        return None if tree is None or tree.withdrawn else tree

    def cached(self, dataset: str = "*") -> list[Cached]:
        """Those that this user may mount."""
        return [tree for tree in self.trees(dataset) if not tree.withdrawn]

    def find(self, text: str, org: str | None = None) -> Cached:
        """Without a number, the newest version here. A bare name is `org`'s, or the user's."""
        ref = Ref.parse(text)
        found = self.cached(ref.name) if is_id(ref.name) else self._named(ref, org)
        found = [cached for cached in found if ref.version in (None, cached.label.version)]
        if not found:
            raise NotFound(
                f"{text!r} is not cached in {self.path}, or you may not read it. "
                "Run `silo cache add` or `silo pull` first."
            )
        if len({cached.label.dataset for cached in found}) > 1:
            choices = sorted({f"{c.label.org}/{c.label.name} ({c.label.dataset})" for c in found})
            raise Invalid(f"{text!r} could be {examples(choices)}. Say which, or give its id.")
        return max(found, key=lambda cached: cached.label.version)

    def _named(self, ref: Ref, org: str | None) -> list[Cached]:
        named = [cached for cached in self.cached() if cached.label.name == ref.name]
        if named and (org := ref.org or org or self._own_org()):
            return [cached for cached in named if org in (cached.label.org, cached.label.org_id)]
        # On a shared cluster, private data that this user can read is their organisation's.
        own = [cached for cached in named if not cached.folder.parent.stat().st_mode & S_IROTH]
        if named and not own:
            choices = sorted({f"{cached.label.org}/{ref.name}" for cached in named})
            raise Invalid(f"Set SILO_ORG to your organisation, or say {examples(choices)}.")
        return own

    def _own_org(self) -> str | None:
        from silo.client.login import saved_login

        binding = self.binding()
        login = None if os.environ.get("SILO_TOKEN") else saved_login()
        saved = login.org if login and (binding is None or login.url == binding.url) else None
        only = binding.org if binding and not binding.shared else None
        return os.environ.get("SILO_ORG") or saved or only


def read_cached(folder: Path) -> Cached | None:
    """One with a damaged label is not cached. The next fill sets it aside."""
    try:
        # Unlike a stat, this is not answered from an NFS client's cache.
        names = os.listdir(folder)
        label = read_json(folder / "cache.json", Label)
    except (PermissionError, FileNotFoundError, NotADirectoryError, Damaged):
        return None
    return Cached(folder, label, WITHDRAWN in names) if label and "data" in names else None


def read_json(path: Path, kind: type[T]) -> T | None:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format") != FORMAT:
            raise SiloError(f"{path} has format {fields.get('format')}. Upgrade Silo to read it.")
        return msgspec.convert(fields, kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise Damaged(f"{path} is damaged ({error}). Delete it.") from error
