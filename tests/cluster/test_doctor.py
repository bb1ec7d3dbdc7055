"""`silo doctor`, and a smoke test that fails."""

import time
from types import SimpleNamespace

import pytest

from silo.cluster import doctor
from silo.cluster.smoke import SmokeTest
from silo.model.errors import SiloError
from tests.support.programs import Shell, need, shell_for
from tests.support.web import serving


@pytest.fixture
def examined(service, silo, monkeypatch):
    def examine(root=None, org=None, **env):
        with monkeypatch.context() as patch:
            for name, value in (
                {"SILO_URL": silo.api.url, "SILO_TOKEN": silo.api.token} | env
            ).items():
                patch.setenv(name, value)
            return {f.check: (f.state, f.detail) for f in doctor.examine(root and str(root), org)}

    return examine


def test_a_working_cluster_passes_every_check(service, silo, store, tmp_path):
    need("bwrap")
    store.objects = {"a": b"a"}
    keeper = service.keeper(tmp_path)
    service.pulled(service.imported(store).ref, keeper)
    before = sorted(tmp_path.rglob("*"))
    shell = shell_for(silo, SILO_ROOT=str(tmp_path), SILO_CLUSTER_TOKEN=keeper.service.api.token)
    assert [finding["state"] for finding in shell.json("doctor")] == ["ok"] * 8
    assert sorted(tmp_path.rglob("*")) == before


def test_a_new_laptop_is_told_to_sign_in():
    lines = Shell({}).run("doctor", code=1).stdout.splitlines()
    assert [line for line in lines if line.startswith("failed")] == [lines[0]]
    assert "silo login" in lines[0]


def test_each_fault_names_its_remedy(service, silo, examined, tmp_path):
    token = silo.clusters.register("other").token
    service.keeper(tmp_path / "taken").check_in()
    (tmp_path / "file").touch()
    with serving(lambda request: (200, {}, b"Welcome")) as stranger:
        assert "does not answer as Silo" in examined(SILO_URL=stranger)["service"][1]
    for check, state, remedy, found in [
        ("service", "failed", "Check the URL", examined(SILO_URL=stranger)),
        ("login", "failed", "silo login", examined(SILO_TOKEN="silo_wrong")),
        ("login", "failed", "nobody", examined(org="nobody")),
        ("cluster token", "failed", "token", examined(SILO_CLUSTER_TOKEN="silo_wrong")),
        ("cache root", "failed", "Set SILO_ROOT", examined(SILO_CLUSTER_TOKEN=token)),
        ("cache root", "failed", "Check SILO_ROOT", examined(tmp_path)),
        ("cache root", "failed", "'gpu'", examined(tmp_path / "taken", SILO_CLUSTER_TOKEN=token)),
        ("cache root", "failed", "write", examined(tmp_path / "file", SILO_CLUSTER_TOKEN=token)),
        ("agent", "warning", "silo agent", examined(tmp_path / "new", SILO_CLUSTER_TOKEN=token)),
        ("mount", "warning", "install bubblewrap", examined(PATH=str(tmp_path))),
    ]:
        assert found[check][0] == state
        assert remedy in found[check][1]


def test_a_wrong_clock_is_found(examined, monkeypatch):
    monkeypatch.setattr(doctor, "time", SimpleNamespace(time=lambda: time.time() - 600))
    state, detail = examined()["clock"]
    assert state == "failed"
    assert "s behind the service" in detail


def test_a_smoke_test_names_the_missing_link_and_still_cleans_up(service, silo):
    # Nothing here carries S3's event to the queue.
    with pytest.raises(SiloError, match="inbox: S3's event did not"), SmokeTest(silo, 0) as test:
        list(test.run())
    assert not list(silo.clusters.list())
    assert not service.s3.list_objects_v2(Bucket="inbox")["KeyCount"]
