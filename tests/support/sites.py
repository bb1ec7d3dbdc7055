"""A cluster on the in-process service, as its keeper and its users see it."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
import urllib3

from silo.aws.bucket import Folder
from silo.cluster.cache.keeper import Keeper
from tests.support.programs import Shell, need, shell_for
from tests.support.web import serving


@dataclass
class Site:
    service: object
    store: object
    keeper: Keeper
    folder: Path

    @classmethod
    def at(cls, service, store, folder):
        keeper = service.keeper(folder / "root")
        keeper.check_in()
        return cls(service, store, keeper, folder)

    @property
    def root(self):
        return self.keeper.root

    @property
    def researcher(self):
        return shell_for(self.service.operator, **self.offline.env)

    @property
    def owner(self):
        return Shell(self.researcher.env | {"SILO_CLUSTER_TOKEN": self.keeper.service.api.token})

    @property
    def offline(self):
        return Shell({"SILO_ROOT": str(self.root.path), "SILO_NO_PUSH": "1"})

    def stored(self, name, objects, silo=None):
        self.store.objects = objects
        dataset = self.service.imported(self.store, name, silo)
        assert dataset.state == "stored", dataset.error
        return dataset

    def cached(self, name, objects, silo=None):
        dataset = self.stored(name, objects, silo)
        self.service.pulled(dataset.ref, self.keeper, silo)
        return self.root.find(dataset.ref)

    def launch_file(self, text, name="job.isc"):
        (self.folder / name).write_text(text)
        return self.folder / name

    def tidy(self):
        """What an agent does about withdrawals at each heartbeat."""
        return self.keeper.delete(self.keeper.check_in().withdrawn)

    def states(self, silo=None):
        return {c.label: c.state for c in (silo or self.service.operator).caches.list()}


class Wire(ExitStack):
    """Stands between the cluster and the silo's packs, to count and to misbehave."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.sent = []
        # Takes the honest body. Returns the reply.
        self.tamper = lambda body: (206, {}, body)
        url, link = self.enter_context(serving(self._answer)), Folder.link

        def relayed(folder, *args, **options):
            real = link(folder, *args, **options)
            return f"{url}/{quote(real, safe='')}" if "/packs/" in real else real

        monkeypatch.setattr(Folder, "link", relayed)

    def _answer(self, request):
        wanted = request.headers["Range"]
        body = urllib3.request("GET", unquote(request.path[1:]), headers={"Range": wanted}).data
        reply = self.tamper(body)
        self.sent.append(len(reply[2]))
        return reply


def as_user(shell, folder, uid, *groups):
    """The same shell for another Unix user, who is let through to Python and to `folder`.

    The folders on the way are opened in a mount namespace, so nothing changes on the machine.
    """
    if os.geteuid():
        pytest.skip("acting as other users needs root")
    folder.chmod(0o755)
    project = Path(__file__).parents[2]
    needed = [Path(path).resolve() for path in (sys.base_prefix, project, sys.prefix, folder)]
    closed = {
        next((p for p in reversed(path.parents) if not p.stat().st_mode & 1), None)
        for path in needed
    }
    opened = [word for path in closed if path for word in ("--tmpfs", path)]
    for path in needed:
        opened += [word for p in reversed(path.parents) for word in ("--dir", p)]
        opened += ["--bind", path, path]
    identity = (
        f"--reuid={uid}",
        f"--regid={uid}",
        f"--groups={','.join(map(str, (uid, *groups)))}",
    )
    launcher = (need("bwrap"), "--dev-bind", "/", "/", *opened, "--cap-add", "ALL", "--chdir", "/")
    dropping = (need("setpriv"), *identity, "--inh-caps=-all", "--ambient-caps=-all")
    return Shell(
        shell.env | {"XDG_CONFIG_HOME": str(folder / "nobody")},
        (*launcher, *dropping, *shell.command),
    )
