import io
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import urllib3

from silo.client import Silo
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound
from silo.service.catalog import zips
from silo.store.folder import LocalFolder
from tests.support.programs import need
from tests.support.trees import MIB, noise, write_tree


@dataclass
class Runs:
    service: object
    folder: Path

    def push(self, run, files=None, *, silo=None, used=(), drain=True, **about):
        silo, folder = silo or self.service.operator, self.folder / run
        write_tree(folder, files or {"model/w": run.encode()})
        about = {"run": run, "origin": "here", "experiment": "exp", "user": "ann"} | about
        about["datasets"] = [
            {"id": d.id, "name": d.name, "org": d.org, "version": d.version, "mount": "/data"}
            for d in used
        ]
        sent = silo.results.push(LocalFolder(folder), about)
        if drain:
            self.service.drain()
        return silo.results.get(sent.id)

    def ask(self, run, query=""):
        api = self.service.operator.api
        url, headers = (
            f"{api.url}/v1/results/{run}/zip?{query}",
            {"Authorization": f"Bearer {api.token}"},
        )
        return urllib3.request("GET", url, headers=headers, retries=False)

    def built(self, run, query=""):
        assert self.ask(run, query).headers["Location"].startswith("zip?")
        self.service.drain(twice=True)
        return self.ask(run, query)


@pytest.fixture
def runs(service, tmp_path, monkeypatch):
    monkeypatch.setattr(zips, "WAIT_SECONDS", 0)
    return Runs(service, tmp_path)


def test_results_are_listed_by_user_experiment_and_dataset(service, silo, store, runs):
    store.objects = {"a": b"1"}
    first = service.imported(store)
    store.objects = {"a": b"2"}
    second = service.imported(store)
    runs.push("a", used=[first], started_at=1)
    runs.push("b", used=[second], started_at=2, experiment="Other one")
    runs.push("c", silo=service.user("bo@example.com"), user="bo", started_at=3)
    again = runs.push("a", {"model/w": b"better"}, used=[first], started_at=1, exit_code=0)

    def listed(**filters):
        return "".join(result.run for result in silo.results.list(**filters))

    assert (again.version, again.exit_code, silo.results.get("a@1").exit_code) == (2, 0, None)
    assert listed() == "cba"
    assert (listed(user="ann"), listed(user="Bo@example.com")) == ("ba", "c")
    assert (listed(dataset="data"), listed(dataset="data@1")) == ("ba", "a")
    assert (listed(experiment="other one"), listed(experiment="exp", user="ann")) == ("b", "a")
    assert [dataset.name for dataset in silo.datasets.list()] == ["data"]
    silo.datasets.delete("data")
    assert listed(dataset=first.id) == "ba"


def test_runs_that_share_an_id_are_kept_apart(service, silo, runs):
    bo, cy = service.user("bo@example.com"), service.user("cy@example.com")
    mine, theirs = runs.push("slurm-1-0"), runs.push("slurm-1-0", silo=bo)
    assert [each.results.get("slurm-1-0").id for each in (silo, bo)] == [mine.id, theirs.id]
    assert mine.id != theirs.id
    with pytest.raises(Conflict, match=theirs.id):
        cy.results.get("slurm-1-0")


def test_only_members_see_a_result_and_only_its_maker_deletes_it(service, silo, runs):
    result, outsider = runs.push("r"), service.user("out@example.com", org="other")
    assert list(outsider.results.list()) == []
    with pytest.raises(NotFound):
        outsider.results.get(result.id)
    with pytest.raises(Forbidden):
        service.user("bo@example.com").results.delete("r")
    assert runs.built("r").status == 302
    silo.results.delete("r")
    assert (list(silo.results.list()), runs.ask(result.id).status) == ([], 404)
    silo.datasets.restore(result.id)
    assert list(silo.results.list()) == [result]


def test_a_result_stays_in_the_organisation_whose_private_data_made_it(service, silo, store, runs):
    store.objects = {"a": b"1"}
    other = Silo(service.url, silo.api.token, silo.orgs.create("other").name)
    with pytest.raises(Conflict, match="private data of 'default'"):
        runs.push("r", silo=other, used=[service.imported(store)])


def test_results_have_no_quota(service, silo, runs, tmp_path):
    service.cloud.settings = service.cloud.settings.model_copy(update={"quota_bytes": 10})
    assert runs.push("r", {"w": bytes(11)}).state == "stored"
    with pytest.raises(Invalid, match="quota"):
        silo.uploads.from_folder(tmp_path / "r")


def test_the_worker_builds_the_zip_that_the_sdk_writes(silo, runs):
    files = {"model/w": noise(18 * MIB), "log/out": b"done"}
    assert runs.push("r", files, drain=False, experiment='../my "exp"').state == "checking"
    assert runs.ask("r").headers["Location"].startswith("zip?")
    runs.service.drain()
    reply, own = urllib3.request("GET", runs.built("r").headers["Location"]), io.BytesIO()
    silo.results.write_zip(silo.results.get("r"), own.write)
    assert reply.data == own.getvalue()
    assert zipfile.ZipFile(own).read("model/w") == files["model/w"]
    assert 'filename="my-exp-r-result.zip"' in reply.headers["Content-Disposition"]


def test_curl_waits_for_the_zip_and_fails_if_it_never_comes(service, silo, runs, monkeypatch):
    runs.push("r", {"model/a b": b"1", "log/out": b"2"})
    out, url = runs.folder / "r.zip", f"{service.url}/v1/results/r/zip?only=model/a%20b"
    curl = [need("curl"), "-sLo", out, "-H", f"Authorization: Bearer {silo.api.token}", url]
    assert subprocess.run([*curl, "--max-redirs", "2"]).returncode == 47
    assert not out.exists()
    monkeypatch.setattr(zips, "WAIT_SECONDS", 0.2)
    with service.working():
        subprocess.run(curl, check=True)
    assert zipfile.ZipFile(out).namelist() == ["model/a b", "SHA256SUMS"]


def test_a_model_may_be_a_copy_of_its_checkpoint(runs):
    result = runs.push("r", dict.fromkeys(["checkpoint/w", "model/w"], noise(16 * MIB)))
    assert result.state == "stored", result.error


def test_a_zip_that_cannot_be_built_is_an_error(service, runs, monkeypatch):
    result = runs.push("r", {"model/w": b"1", "checkpoint/c": bytes(100), "log/l": b"2"})
    monkeypatch.setattr(zips, "MAX_ZIP_BYTES", 50)
    for refusal in (runs.ask("r"), runs.built("r", "only=checkpoint")):
        assert refusal.status == 422
        assert "silo results get" in refusal.json()["detail"]
    assert runs.built("r", "only=nothing").status == 404
    assert "Signature" in runs.built("r", "only=model").headers["Location"]
    packs = service.cloud.packs(result.id)
    packs.delete(next(packs.names()))
    assert "Cannot read 'log/l'" in runs.built("r", "only=log").json()["detail"]
    assert "Uploads" not in service.s3.list_multipart_uploads(Bucket="work")
