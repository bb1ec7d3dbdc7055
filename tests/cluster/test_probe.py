"""A staged run learns, while its job works, whether its outputs can be sent."""

from silo.cluster.results import probe
from tests.support.programs import free_port, until
from tests.support.web import serving


def test_a_service_that_comes_back_during_the_job_is_noticed(monkeypatch):
    monkeypatch.setattr(probe, "REPEAT_SECONDS", 0.01)
    monkeypatch.setenv("SILO_TOKEN", "token")
    monkeypatch.setenv("SILO_URL", f"http://127.0.0.1:{free_port()}")
    asking = probe.Probe()
    assert not asking.is_reachable()
    with serving(lambda request: (200, {}, b"{}")) as url:
        monkeypatch.setenv("SILO_URL", url)
        assert until(asking.is_reachable, seconds=30)
