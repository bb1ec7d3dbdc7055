"""Datasets and their versions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from silo.client.api import Api, poll
from silo.model.datasets import IN_PROGRESS, Access, DatasetInfo, FileChange, FileInfo
from silo.model.errors import Forbidden, Invalid

if TYPE_CHECKING:
    from silo.client.download import Downloaded, Watch
    from silo.client.files import Files, Verdict


@dataclass(frozen=True)
class Datasets:
    _api: Api

    def get(self, dataset: str) -> DatasetInfo:
        """`dataset` is an id, NAME or ORG/NAME, with an optional @VERSION."""
        return self._api.call("GET", "/dataset", DatasetInfo, ref=dataset)

    def list(
        self, public: bool = False, *, prefix: str = "", deleted: bool = False
    ) -> Iterator[DatasetInfo]:
        wanted = {"public": public, "prefix": prefix, "deleted": deleted}
        return self._api.pages("/datasets", DatasetInfo, **{k: v for k, v in wanted.items() if v})

    def versions(self, dataset: str, *, deleted: bool = False) -> Iterator[DatasetInfo]:
        """The newest first. `deleted` adds those that can be restored."""
        return self._api.pages("/dataset/versions", DatasetInfo, ref=dataset, deleted=deleted)

    def diff(self, dataset: str, since: str | None = None) -> Iterator[FileChange]:
        """The files that differ from `since`, or else from the stored version before."""
        new = self.get(dataset)
        earlier = (v for v in self.versions(new.id) if v.version < new.version and v.manifest)
        old = self.get(since) if since else next(earlier, None)
        if old is None:
            raise Invalid(f"No version is stored before {new.label}. Name one to compare it with.")
        path = f"/versions/{new.version_id}/changes"
        return self._api.pages(path, FileChange, since=old.version_id)

    def ls(self, dataset: str, path: str = "", *, recursive: bool = False) -> Iterator[FileInfo]:
        """What is directly in the folder `path` or, with `recursive`, every file below it."""
        if recursive:
            return self._files(dataset).below(path)
        return self._api.pages(
            f"/versions/{self.get(dataset).version_id}/files", FileInfo, folder=path
        )

    def read(self, dataset: str, path: str) -> Iterator[bytes]:
        """One file in pieces, each of which has been checked."""
        return self._files(dataset).read(path)

    def download(
        self,
        dataset: str,
        folder: str | PathLike[str],
        *,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        overwrite: bool = False,
        watch: "Watch" = lambda done, total: None,
    ) -> "Downloaded":
        """Resumes if it is called again. Replaces a file that differs only with `overwrite`."""
        return self._files(dataset).download(Path(folder), include, exclude, overwrite, watch)

    def verify(self, dataset: str, watch: "Watch" = lambda done, total: None) -> "Verdict":
        """Re-hashes the silo's copy. A member's finding is recorded, so an import can mend it."""
        files = self._files(dataset)
        verdict, info = files.verify(watch), files.info
        if not verdict.intact:
            with suppress(Forbidden):
                self._api.call("POST", f"/versions/{info.version_id}/damage", DatasetInfo)
        return verdict

    def cancel(self, dataset: str) -> DatasetInfo:
        return self._api.call("POST", "/dataset/cancel", DatasetInfo, ref=dataset)

    def retry(self, dataset: str, **credentials: str) -> DatasetInfo:
        """Keeps finished parts. Keys or a token must be given again, named as for the import."""
        return self._api.call("POST", "/dataset/retry", DatasetInfo, credentials, ref=dataset)

    def share(self, dataset: str, access: Access) -> DatasetInfo:
        body = {"access": access}
        return self._api.call("PUT", "/dataset/access", DatasetInfo, body, ref=dataset)

    def delete(self, dataset: str) -> DatasetInfo:
        """Deletes one version if `dataset` has a @VERSION, and otherwise all of them."""
        return self._api.call("DELETE", "/dataset", DatasetInfo, ref=dataset)

    def restore(self, dataset: str, *, name: str | None = None) -> DatasetInfo:
        return self._api.call("POST", "/dataset/restore", DatasetInfo, {"name": name}, ref=dataset)

    def wait(
        self, dataset: DatasetInfo, watch: Callable[[DatasetInfo], None] = lambda state: None
    ) -> DatasetInfo:
        """Returns the version once it has ended. Check its `state`: it may have failed."""
        for state in poll(
            dataset,
            self._refresh,
            ended=lambda d: d.state not in IN_PROGRESS,
            far_from_ending=lambda d: d.bytes_done < d.bytes,
        ):
            watch(state)
        return state

    def _files(self, dataset: str) -> "Files":
        from silo.client.files import Files  # Most commands need no pack reader.

        return Files(self._api, self.get(dataset))

    def _refresh(self, dataset: DatasetInfo) -> DatasetInfo:
        return self._api.call("GET", f"/versions/{dataset.version_id}", DatasetInfo)
