import pytest

from tests.support.sites import Site, Wire


@pytest.fixture
def site(service, store, tmp_path):
    return Site.at(service, store, tmp_path)


@pytest.fixture
def wire(monkeypatch):
    with Wire(monkeypatch) as running:
        yield running
