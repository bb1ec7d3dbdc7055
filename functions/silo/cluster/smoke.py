"""The whole journey against a live deployment, with this machine standing in for a cluster."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from silo.client import Silo
from silo.client.api import poll
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.model.clusters import CacheInfo
from silo.model.datasets import IN_PROGRESS, DatasetInfo
from silo.model.errors import NotFound, SiloError
from silo.model.sources import MARKER

T = TypeVar("T")
EVENT_SECONDS = 45
"""After a minute the sweep makes up for a lost event, which would hide a broken bus."""


class SmokeTest(ExitStack):
    """Leaving it removes what it made, whether it passed or not."""

    def __init__(self, silo: Silo, timeout: int) -> None:
        super().__init__()
        self._silo, self._timeout = silo, timeout
        self._name = f"smoke-test-{os.urandom(4).hex()}"
        self._folder = Path(self.enter_context(TemporaryDirectory(prefix="silo-")))
        self._files = {"empty": b"", "text/a b.txt": b"Silo\n", "noise": os.urandom(3 << 20)}

    def run(self) -> Iterator[tuple[str, float]]:
        """Yields each step that passed, with its seconds."""
        steps = {
            "register a cluster": self._register,
            "import from the inbox": self._deliver,
            "fill a cache": self._fill,
            "upload a second version": self._upload,
            "follow it over the event bus": self._follow,
            "download it": self._download,
        }
        for name, step in steps.items():
            started = time.monotonic()
            try:
                step()
            except (SiloError, BotoCoreError, ClientError) as error:
                raise SiloError(f"Could not {name}: {error}") from error
            yield name, time.monotonic() - started

    def _register(self) -> None:
        cluster = self._silo.clusters.register(self._name)
        self.callback(self._silo.clusters.remove, cluster.id)
        self._keeper = Keeper(Root(self._folder / "root"), self._silo.api.url, cluster.token)
        self._keeper.check_in()

    def _deliver(self) -> None:
        keys = self._silo.imports.inbox(self._name)
        self.callback(self._delete_dataset)
        s3 = boto3.client(
            "s3",
            endpoint_url=keys.endpoint,
            region_name=keys.region,
            aws_access_key_id=keys.access_key_id,
            aws_secret_access_key=keys.secret_access_key,
            aws_session_token=keys.session_token,
            config=Config(ignore_configured_endpoint_urls=True),  # type: ignore[call-arg]
        )
        bucket, _, prefix = keys.url.removeprefix("s3://").partition("/")
        for name, data in (self._files | {MARKER: b""}).items():
            s3.put_object(Bucket=bucket, Key=prefix + name, Body=data)
            self.callback(s3.delete_object, Bucket=bucket, Key=prefix + name)
        self._await(self._latest, "S3's event did not reach the plan function", self._timeout)
        self._await_stored(1)

    def _fill(self) -> None:
        self._silo.caches.add(self._name, [self._name], follow=True)
        self._provide(1, "The dispatch function did not take the request", self._timeout)

    def _upload(self) -> None:
        self._files["noise"] = os.urandom(1 << 20)
        for name, data in self._files.items():
            (self._folder / "upload" / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / "upload" / name).write_bytes(data)
        self._silo.uploads.from_folder(
            self._folder / "upload", name=self._name, replace_source=True
        )
        self._await_stored(2)

    def _follow(self) -> None:
        fault = "The event 'Version Stored' did not reach the dispatch function"
        self._provide(2, fault, min(self._timeout, EVENT_SECONDS))

    def _download(self) -> None:
        self._silo.datasets.download(self._name, self._folder / "download")
        self._compare(self._folder / "download")

    def _latest(self) -> DatasetInfo | None:
        with suppress(NotFound):
            return next(self._silo.datasets.versions(self._name), None)
        return None

    def _await_stored(self, number: int) -> None:
        def ended() -> DatasetInfo | None:
            latest = self._latest()
            return latest if latest and latest.state not in IN_PROGRESS else None

        version = self._await(ended, "The plan and copy functions did not finish", self._timeout)
        if (version.version, version.state) != (number, "stored"):
            raise SiloError(f"{version.label} is {version.state}. {version.error or ''}")

    def _provide(self, number: int, fault: str, seconds: int) -> None:
        def ordered() -> CacheInfo | None:
            return next((c for c in self._keeper.check_in().wanted if c.version == number), None)

        pulled = self._keeper.provide(
            self._await(ordered, fault, seconds), lambda state, done: None
        )
        self._compare(Path(pulled.path))

    def _compare(self, folder: Path) -> None:
        files = (path for path in folder.rglob("*") if path.is_file())
        if {str(path.relative_to(folder)): path.read_bytes() for path in files} != self._files:
            raise SiloError("The files that came back are not those that were sent.")

    def _await(self, look: Callable[[], T | None], fault: str, seconds: int) -> T:
        deadline = time.monotonic() + seconds
        for found in poll(look(), lambda _: look(), lambda _: time.monotonic() > deadline):
            if found is not None:
                return found
        raise SiloError(f"{fault} in {seconds} s. Look at the dashboard and the logs.")

    def _delete_dataset(self) -> None:
        if latest := self._latest():
            if latest.state in IN_PROGRESS:
                self._silo.datasets.cancel(latest.id)
            self._silo.datasets.delete(latest.id)
