"""Checks that this machine can use Silo. Each fault names its remedy, and nothing is changed."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import urllib3

from silo.client import Silo
from silo.client.api import Api
from silo.client.login import full_url, saved_login
from silo.client.pools import pool_for
from silo.client.remote import RemoteVersion
from silo.cluster.cache.root import Root
from silo.cluster.job import mount
from silo.model.clusters import ClusterInfo
from silo.model.errors import SiloError, Unauthorized, Unavailable
from silo.model.text import size

MAX_SKEW = 60
LITTLE_ROOM = 10**9
State = Literal["ok", "warning", "failed", "skipped"]
Verdict = tuple[State, str]


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    detail: str


def examine(root: str | None, org: str | None) -> Iterator[Finding]:
    machine = _Machine(Root.at(root) if root else None, org)
    checks: dict[str, Callable[[], Verdict]] = {
        "service": machine.service,
        "clock": machine.clock,
        "login": machine.login,
        "silo": machine.storage,
        "cluster token": machine.cluster_token,
        "cache root": machine.cache_root,
        "agent": machine.agent,
        "mount": _mount,
    }
    for name, check in checks.items():
        try:
            yield Finding(name, *check())
        except (SiloError, OSError) as error:
            yield Finding(name, "failed", str(error))


class _Machine:
    """Later checks use what earlier ones found."""

    def __init__(self, root: Root | None, org: str | None) -> None:
        self._root, self._org = root, org
        self._token = os.environ.get("SILO_CLUSTER_TOKEN")
        self._url: str | None = None
        self._skew: float | None = None
        self._silo: Silo | None = None
        self._cluster: ClusterInfo | None = None

    def service(self) -> Verdict:
        known = os.environ.get("SILO_URL") or self._remembered_url()
        if not known:
            return "failed", "No service is known. Run `silo login URL`, or set SILO_URL."
        url = full_url(known)
        try:
            reply = pool_for(url).request("GET", f"{url}/v1/me", timeout=10)
        except urllib3.exceptions.SSLError as error:
            return "failed", f"{url}: {error}. If a proxy signs it, name its CA in SSL_CERT_FILE."
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            return "failed", f"Cannot reach {url} ({cause}). Check the URL, and HTTPS_PROXY."
        if (reply.status, reply.headers.get("Content-Type")) != (401, "application/problem+json"):
            return "failed", f"{url} does not answer as Silo (HTTP {reply.status}). Check the URL."
        if date := reply.headers.get("Date"):
            self._skew = time.time() - parsedate_to_datetime(date).timestamp()
        self._url = url
        return "ok", url

    def clock(self) -> Verdict:
        if self._skew is None:
            return "skipped", "The service has not told the time."
        if abs(self._skew) <= MAX_SKEW:
            return "ok", f"Within {MAX_SKEW} s of the service's."
        way = "ahead of" if self._skew > 0 else "behind"
        return "failed", f"{abs(self._skew):.0f} s {way} the service. Run `timedatectl set-ntp on`."

    def login(self) -> Verdict:
        if not self._url:
            return "skipped", "It needs the service."
        try:
            silo = Silo(self._url, org=self._org)
        except Unauthorized:
            if self._token:
                return "skipped", "An agent needs none."
            raise
        email = silo.tokens.identity().email
        next(silo.clusters.list(), None)  # Which fails unless they are in the organisation.
        self._silo = silo
        return "ok", email

    def storage(self) -> Verdict:
        """Data comes from another host than the API, and firewalls often know only one."""
        if not self._silo:
            return "skipped", "It needs a login."
        stored = next((each for each in self._silo.datasets.list() if each.manifest), None)
        if not (stored and stored.manifest):
            return "skipped", "No dataset is stored yet."
        try:
            RemoteVersion(self._silo.api, stored.version_id).get(stored.manifest)
        except Unavailable as error:
            return "failed", f"Reading failed: {error} Let that host through the firewall or proxy."
        return "ok", f"Read the manifest of {stored.label}."

    def cluster_token(self) -> Verdict:
        if not self._token:
            return "skipped", "Only `silo agent` and `silo pull` need SILO_CLUSTER_TOKEN."
        if not self._url:
            return "skipped", "It needs the service."
        self._cluster = Api(self._url, self._token).call("GET", "/agent/cluster", ClusterInfo)
        return "ok", f"For {self._cluster.name!r}."

    def cache_root(self) -> Verdict:
        if not self._root:
            if self._token:
                return "failed", "Set SILO_ROOT to the folder that will hold the caches."
            return "skipped", "SILO_ROOT is needed only on a cluster."
        path = self._root.path
        if not self._token:
            name = self._root.bound().name
            return "ok", f"{path} of {name!r}, with {len(self._root.cached())} cached for you."
        binding = self._root.binding()
        if binding and self._cluster and binding.cluster != self._cluster.id:
            return "failed", f"{path} belongs to {binding.name!r}. Use its token, or another root."
        return _fillable(next(folder for folder in (path, *path.parents) if folder.exists()))

    def agent(self) -> Verdict:
        binding = self._root and self._root.binding()
        cluster = self._cluster
        if not cluster and binding and self._silo:
            cluster = self._silo.clusters.get(binding.cluster)
        if not cluster:
            return "skipped", "No cluster is known here."
        if cluster.state == "live":
            return "ok", f"{cluster.name!r} is live."
        return "warning", f"{cluster.name!r} is {cluster.state}. Run `silo agent` to fill caches."

    def _remembered_url(self) -> str | None:
        found = saved_login() or (self._root and self._root.binding())
        return found.url if found else None


def _fillable(folder: Path) -> Verdict:
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        return "failed", f"You cannot write in {folder}. Use the account that owns the root."
    free = shutil.disk_usage(folder).free
    with TemporaryDirectory(dir=folder, prefix=".doctor-") as trial:
        file = Path(trial, "file")
        file.write_bytes(b"trial")
        if Path(trial, "FILE").exists():
            return "warning", f"{folder} ignores letter case. Some datasets will need another root."
        try:
            os.link(file, Path(trial, "link"))
        except OSError:
            return "warning", f"{folder} has no hard links. Allow room for each version in full."
    if free < LITTLE_ROOM:
        return "warning", f"{folder} has only {size(free)} free. Make room, or use another root."
    return "ok", f"{folder} is writable, with {size(free)} free."


def _mount() -> Verdict:
    with TemporaryDirectory() as tree:
        Path(tree, "here").touch()
        try:
            if mount.run(Path(tree), ["/bin/sh", "-c", f"test -e {mount.DATA}/here"]):
                return "failed", f"The mount did not appear at {mount.DATA}. Pass --no-mount."
        except mount.CannotMount as error:
            return "warning", f"{error} To mount, install bubblewrap and allow user namespaces."
    return "ok", f"Datasets can be mounted at {mount.DATA}."
