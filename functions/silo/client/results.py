"""Runs' results."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from silo.client.api import Api, poll
from silo.client.datasets import Datasets
from silo.model.datasets import DatasetInfo
from silo.model.errors import Conflict, Invalid, NotFound
from silo.model.results import ResultInfo
from silo.model.uploads import UploadInfo

if TYPE_CHECKING:
    from silo.client.uploads import Watch
    from silo.store.folder import LocalFolder


@dataclass(frozen=True)
class Results:
    """`run` is a run's id or a result's, with an optional @VERSION."""

    _api: Api

    def get(self, run: str) -> ResultInfo:
        return self._api.call("GET", _path(run), ResultInfo)

    def list(
        self, *, user: str | None = None, experiment: str | None = None, dataset: str | None = None
    ) -> Iterator[ResultInfo]:
        """The newest first. `user` is an email address, or an account on a cluster."""
        filters = {"user": user, "experiment": experiment, "dataset": dataset}
        return self._api.pages("/results", ResultInfo, **filters)

    def delete(self, run: str) -> ResultInfo:
        return self._api.call("DELETE", _path(run), ResultInfo)

    def or_dataset(self, text: str) -> DatasetInfo:
        """The dataset that `text` names, or else the files of that run."""
        datasets = Datasets(self._api)
        try:
            return datasets.get(text)
        except NotFound:
            with suppress(NotFound, Invalid):
                return datasets.get(self.stored(text).ref)
            raise

    def stored(self, run: str) -> ResultInfo:
        """Waits, if the service is still checking it."""
        *_, result = poll(self.get(run), lambda _: self.get(run), lambda r: r.state != "checking")
        result.check_stored()
        return result

    def push(
        self,
        folder: "LocalFolder",
        run: Mapping[str, object],
        watch: "Watch" = lambda done, total: None,
    ) -> DatasetInfo:
        """Like an upload. `run` has those fields of POST /v1/results that describe the run."""
        from silo.client.uploads import describe, send

        upload = self._api.call("POST", "/results", UploadInfo, {**run, **describe(folder)})
        return send(self._api, upload, folder, watch)

    def write_zip(
        self,
        result: ResultInfo,
        write: Callable[[bytes], object],
        only: str = "",
        watch: "Watch" = lambda done, total: None,
    ) -> None:
        from silo.client.remote import RemoteVersion
        from silo.store.manifest import Manifest
        from silo.store.zip import Selection, write_zip

        result.check_stored()
        remote = RemoteVersion(self._api, result.version_id)
        selection = Selection(Manifest(result.manifest or "", remote.get), only)
        write_zip(selection, remote, result.pushed_at, write, watch)

    def save_zip(
        self,
        result: ResultInfo,
        to: str | PathLike[str] = ".",
        *,
        only: str = "",
        overwrite: bool = False,
        watch: "Watch" = lambda done, total: None,
    ) -> Path:
        """`to` is a file, or a folder to put it in. The file appears once it is whole."""
        is_folder = os.path.isdir(to) or os.fspath(to).endswith("/")
        path = Path(to, result.zip_name) if is_folder else Path(to)
        if not path.parent.is_dir():
            raise Invalid(f"There is no folder {path.parent}. Make it first.")
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a plain file. To stream the zip, pass `-o -`.")
        if os.path.lexists(path) and not overwrite:
            raise Conflict(f"{path} is there already. Choose another -o, or pass --overwrite.")
        draft = path.with_name(f".silo-{os.urandom(4).hex()}.part")
        try:
            with draft.open("xb") as file:
                self.write_zip(result, file.write, only, watch)
                file.flush()
                os.fsync(file.fileno())
            return draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _path(run: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(@v?[0-9]+)?", run.strip(), re.ASCII):
        raise Invalid(f"{run!r} is not the id of a run or a result. See `silo results list`.")
    return f"/results/{run.strip()}"
