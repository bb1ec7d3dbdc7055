import pytest

from tests.support import programs
from tests.support.fake_store import FakeStore
from tests.support.service import Service, moto_server


@pytest.fixture(scope="session")
def moto_url():
    with moto_server() as url:
        yield url


@pytest.fixture
def service(moto_url, monkeypatch):
    """The real handlers, in this process, on moto. Queued work waits for `service.drain()`."""
    with Service(moto_url, monkeypatch) as running:
        yield running


@pytest.fixture
def silo(service):
    """The SDK, as an operator who owns the organisation `default`."""
    return service.operator


@pytest.fixture
def store():
    """A source bucket that can hold any key and misbehave on request."""
    with FakeStore() as running:
        yield running


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with programs.minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """`silo local up`, shared by the tests: each must use names of its own."""
    with programs.local_up(tmp_path_factory.mktemp("stack")) as running:
        yield running
