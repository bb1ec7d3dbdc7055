"""Reads the files of one stored version straight from the silo."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, takewhile
from pathlib import Path
from shlex import quote

from silo.client.api import Api
from silo.client.download import Downloaded, Watch, download
from silo.client.remote import ADVICE, RemoteVersion
from silo.model.datasets import DatasetInfo, FileInfo
from silo.model.errors import Damaged, Invalid
from silo.model.globs import selector
from silo.model.text import examples, plural
from silo.store.chunks import Chunk
from silo.store.fetch import THREADS
from silo.store.files import describe, no_such_path, typed_path
from silo.store.flow import ahead, batched
from silo.store.manifest import SHARD_CHUNKS, Manifest
from silo.store.reader import damaged_in, plan_spans, read_in_order


@dataclass(frozen=True)
class Verdict:
    version: int
    files: int
    bytes: int
    intact: bool
    damaged: list[str] = field(default_factory=list)
    """The paths of the files that cannot be read."""
    error: str | None = None
    """What is wrong, and how to mend it."""


class Files:
    def __init__(self, api: Api, info: DatasetInfo) -> None:
        self.info, self._remote = info, RemoteVersion(api, info.version_id)

    def below(self, path: str) -> Iterator[FileInfo]:
        with self._naming_the_remedy():
            yield from (describe(c) for c in self._at(typed_path(path)) if not c.offset)

    def read(self, path: str) -> Iterator[bytes]:
        with self._naming_the_remedy():
            chunks = self._at(path := typed_path(path))
            first = next(chunks)
            if first.path != path:
                raise Invalid(f"{path or '.'!r} is a folder. See `silo dataset ls`.")
            if first.kind == "link":
                raise Invalid(f"{path!r} is a link to {first.target!r}. Name that file instead.")
            yield from (data for _, data in read_in_order(self._remote, chain([first], chunks)))

    def download(
        self,
        folder: Path,
        include: Sequence[str],
        exclude: Sequence[str],
        overwrite: bool,
        watch: Watch,
    ) -> Downloaded:
        selected = selector(include, exclude)

        def chunks() -> Iterator[Chunk]:
            return (chunk for chunk in self._manifest.chunks() if selected(chunk.path))

        with self._naming_the_remedy():
            return download(chunks, self._remote, folder, overwrite, watch)

    def verify(self, watch: Watch) -> Verdict:
        info, paths = self.info, []
        try:
            paths = sorted(set(self._damaged_paths(watch)))
            fault = paths and f"{plural(len(paths), 'file')} cannot be read: {examples(paths)}"
        except Damaged:
            fault = "its list of files cannot be read"
        error = f"{info.label} is damaged: {fault}.\n{self._remedy()}" if fault else None
        return Verdict(info.version, info.files, info.bytes, not fault, paths, error)

    @cached_property
    def _manifest(self) -> Manifest:
        return Manifest(self.info.manifest or "", self._remote.get)

    def _at(self, path: str) -> Iterator[Chunk]:
        """The chunks of the file `path`, or of all that is in that folder."""
        folder, starting_at = path and f"{path}/", self._manifest.starting_at
        for chunks in (
            takewhile(lambda chunk: chunk.path == path, starting_at(path)),
            takewhile(lambda chunk: chunk.path.startswith(folder), starting_at(folder)),
        ):
            if first := next(chunks, None):
                return chain([first], chunks)
        raise no_such_path(path)

    def _damaged_paths(self, watch: Watch) -> Iterator[str]:
        done = 0
        with ThreadPoolExecutor(THREADS) as pool:
            for batch in batched(self._manifest.chunks(), SHARD_CHUNKS):
                spans = plan_spans(batch, self._remote.gap)
                self._remote.expect(spans)
                results = ahead(pool, partial(damaged_in, self._remote), spans, 2 * THREADS)
                for span, damaged in zip(spans, results, strict=True):
                    yield from (chunk.path for chunk in damaged)
                    done += sum(chunk.length for chunk in span.chunks)
                    watch(done, self.info.bytes)

    def _remedy(self) -> str:
        info = self.info
        if info.source is None:
            return f"Ask a member of {info.org!r} to run `silo dataset verify`."
        return (
            f"To mend it, import or upload the same files again with --name {quote(info.name)}. "
            "That stores everything afresh. If they have changed since, you get a sound new "
            f"version instead; then run `silo dataset delete {quote(info.label)}`."
        )

    @contextmanager
    def _naming_the_remedy(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            cause = str(error).removesuffix(ADVICE)
            raise Damaged(f"{cause} Run `silo dataset verify {self.info.ref}`.") from error
