import pytest

from silo.aws.packs import StoredPacks
from silo.model.datasets import Version
from silo.service.catalog.datasets import manifest_of
from silo.store.reader import read_in_order


@pytest.fixture
def configure(service):
    """Changes the service's settings."""

    def change(**settings):
        service.cloud.settings = service.cloud.settings.model_copy(update=settings)

    return change


@pytest.fixture
def tree(service):
    """A stored version's files, read back from the silo. Folders' paths end in a slash."""

    def read(dataset):
        assert dataset.state == "stored", dataset.error
        cloud, found = service.cloud, {}
        chunks = manifest_of(cloud, cloud.table.get(Version, id=dataset.version_id)).chunks()
        for chunk, data in read_in_order(StoredPacks(cloud.packs(dataset.id)), chunks):
            found[chunk.path] = found.get(chunk.path, b"") + data
        return found

    return read
