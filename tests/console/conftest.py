import pytest

from tests.console.browsing import Visitor, chromium


@pytest.fixture
def visitor(service, silo):
    """The operator, signed in to the console."""
    return Visitor(service.url).signed_in(silo.api.token)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running
