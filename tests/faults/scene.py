"""An organisation, `acme`, that has one of everything, and those who might want it."""

import tempfile
from pathlib import Path

import msgspec

from silo.aws.writes import Update
from silo.client import Silo
from silo.client.accounts import sign_in
from silo.client.agents import AgentApi
from silo.client.api import Api
from silo.model.datasets import Version
from silo.model.prepared import LINEAGE_PATH, Lineage, PreparedSource
from silo.service.accounts import sessions
from silo.service.catalog import datasets
from silo.store.folder import LocalFolder
from tests.faults.simulation.deployment import URL
from tests.faults.simulation.origins import Origins
from tests.faults.simulation.people import DISK
from tests.support.trees import write_tree

SECRET = "hush"
"""In every name that only acme should know."""
FILES = {f"{SECRET}.txt": b"words " * 50, "labels/0": b"0"}
RUN = {"run": f"{SECRET}-run", "origin": "here", "experiment": f"{SECRET}-trial", "user": "olive"}
UPLOAD = {"fingerprint": "0" * 64, "files": 1, "bytes": 1}


class Scene:
    """`tokens` and `sessions` are by who holds them, and `ids` by what they name."""

    def __init__(self, deployment):
        self._deployment, self._origins = deployment, Origins(deployment)
        self._folder = Path(deployment.enter_context(tempfile.TemporaryDirectory()))
        self.tokens, self.ids = {"anonymous": ""}, {}
        self._people()
        self._datasets()
        self._clusters()
        self._containers()
        self._result()
        self._unfinished()

    def _settle(self):
        self._deployment.run(self._deployment.scheduler.now + 10)

    def _people(self):
        boss, tokens = self._deployment.operator, self.tokens

        def join(org, email, role):
            invite = Silo(URL, boss.api.token, org).members.add(email, role).invite
            return sign_in(URL, invite).token

        self.ids["org"], *_ = [boss.orgs.create(org).id for org in ("acme", "rival", "guest")]
        tokens["operating owner"] = boss.api.token
        tokens["owner"] = join("acme", f"{SECRET}-olive@example.com", "owner")
        tokens["member"] = join("acme", f"{SECRET}-max@example.com", "member")
        tokens["removed"] = join("acme", "rita@example.com", "owner")
        tokens["outsider"] = join("rival", "otto@example.com", "owner")
        tokens["operator"] = self._deployment.bootstrap("oscar@example.com", "operations")
        self.owner = Silo(URL, tokens["owner"])
        self.owner.members.remove("rita@example.com")
        revoked = self.owner.tokens.create("lost")
        tokens["revoked"] = revoked.token
        cloud = self._deployment.cloud
        self.sessions = {who: sessions.begin(cloud, t, None)[0] for who, t in tokens.items() if t}
        self.owner.tokens.revoke(revoked.id)
        self.ids["token"] = self.owner.tokens.create(f"{SECRET}-laptop").id
        self.ids["invite"] = self.owner.members.add(f"{SECRET}-new@example.com").invite
        self.ids["code"] = self.owner.tokens.console_link().partition("code=")[2]

    def _import(self, name, tree=FILES, start="from_bucket", url="s3://data"):
        start = getattr(self.owner.imports, start)
        return start(url, name=f"{SECRET}-{name}", exclude=[self._origins.add(tree)])

    def _datasets(self):
        first = self._import("data", {"old": b"old"})
        self._settle()
        stored, deleted = self._import("data"), self._import("deleted")
        made_from = Lineage("data@1", first.version_id, "gpt2", "0" * 64, {}, {}, [])
        prepared = self._import("prepared", {LINEAGE_PATH: msgspec.json.encode(made_from)})
        self._import("hub", start="from_hub", url="hf://datasets/some/data")
        tree = self._origins.add({"a": b"a"})
        public = self.owner.imports.from_bucket(
            f"s3://{SECRET}-bucket", name="open", exclude=[tree]
        )
        self._settle()
        self.owner.datasets.delete(deleted.id)
        self.owner.datasets.share(public.id, "public")
        self.ids |= {"public": public.id, "public_version": public.version_id}
        self.owner.imports.inbox(f"{SECRET}-inbox")
        cloud = self._deployment.cloud
        # A real preparation would need a tokenizer, and leaves just this behind.
        source = PreparedSource(
            parent=first.version_id, parent_name="data", config="", tokenizer=""
        )
        version = cloud.table.get(Version, id=prepared.version_id)
        cloud.table.write(Update(version, set={"source": source}))
        manifest = datasets.manifest_of(cloud, cloud.table.get(Version, id=stored.version_id))
        chunk = next(manifest.starting_at(""))
        self.span = {"pack": chunk.pack, "start": chunk.position}
        self.span |= {"end": chunk.position + chunk.stored, "first": [chunk.path, 0]}
        self.span |= {"last": [chunk.path, 0]}
        self.ids |= {"dataset": stored.id, "version": stored.version_id, "older": first.version_id}
        self.ids |= {"deleted": deleted.id, "prepared": prepared.version_id}

    def _clusters(self):
        owner, dataset = self.owner, self.ids["dataset"]
        ours, lost, lent = (owner.clusters.register(f"{SECRET}-{n}") for n in range(3))
        theirs = Silo(URL, self.tokens["outsider"]).clusters.register("theirs")
        owner.caches.add(dataset, [lost.id])
        owner.clusters.revoke(lost.id)
        Silo(URL, self.tokens["operating owner"], "acme").clusters.share(lent.id, "guest")
        owner.caches.add(dataset, [ours.id], follow=True)
        self._settle()
        agent = AgentApi(Api(URL, ours.token))
        agent.report(agent.heartbeat(DISK, True).wanted[0], "available")
        self.tokens |= {"cluster": ours.token, "revoked cluster": lost.token}
        self.tokens |= {"other cluster": theirs.token}
        self.ids |= {"cluster": ours.id, "lent": lent.id, "their_cluster": theirs.id}

    def _containers(self):
        call, ids = self.owner.api.call, self.ids
        for state in ("stopped", "running"):
            ids[state] = f"{SECRET}-{state}"
            new = {"name": ids[state], "cluster": ids["cluster"], "dataset": ids["dataset"]}
            call("POST", "/containers", dict, new)
        call("PUT", "/container/session", dict, {"id": "s", "host": "h"}, name=ids["running"])

    def _result(self):
        pushed = self.owner.results.push(LocalFolder(write_tree(self._folder, FILES)), RUN)
        self.ids["result"] = pushed.id
        signed = {"Authorization": f"Bearer {self.tokens['owner']}"}
        self._deployment.scheduler.spawn(
            "zip",
            lambda: self._deployment.request("GET", f"{URL}/v1/results/{pushed.id}/zip", signed),
        )
        self._settle()

    def _unfinished(self):
        cancelled = self.owner.datasets.cancel(self._import("cancelled").id)
        upload = self.owner.api.call("POST", "/uploads", dict, {"name": f"{SECRET}-up", **UPLOAD})
        self.ids |= {"cancelled": cancelled.id, "importing": self._import("importing").id}
        self.ids |= {"upload": upload["dataset"]["version_id"]}
