import pytest

from tests.support.sites import Site


@pytest.fixture
def site(service, store, tmp_path):
    return Site.at(service, store, tmp_path)
