"""What the console's pages cost with ten datasets and files, and with 5,000 and a million.

Run it with: python -m tests.benchmarks.console
"""

import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import tests.conftest  # noqa: F401 (It keeps the developer's AWS account out of reach.)
from tests.console.browsing import Visitor
from tests.console.scale import Measured, add_datasets, give_files
from tests.support.fake_store import FakeStore
from tests.support.service import Service, moto_server


def measure(service, store, root):
    store.objects = {"a": b"1"}
    dataset = service.imported(store)
    service.pulled(dataset.ref, service.keeper(root))
    visitor = Visitor(service.url).signed_in(service.operator.api.token)
    measured, added = Measured(service, visitor, dataset), 0
    for datasets, files in ((10, 10), (100, 1000), (5000, 10**6)):
        add_datasets(service, dataset, range(added, added := datasets - 1))
        give_files(service, dataset, files)
        for page in measured.pages:
            requests, records = measured.reads(page)
            seconds = min(measured.seconds(page) for _ in range(3))
            yield (
                f"{datasets:>5,} datasets {files:>9,} files  {page.replace(dataset.id, 'ID'):<34} "
                f"{requests:>3} requests {records:>4} records {seconds * 1000:>5.0f} CPU ms"
            )


if __name__ == "__main__":
    with (
        moto_server() as url,
        pytest.MonkeyPatch.context() as patch,
        FakeStore() as store,
        tempfile.TemporaryDirectory() as root,
        open(os.devnull, "w") as logs,
        redirect_stdout(logs),
    ):
        patch.setattr("silo.handlers.runtime.logger.info", lambda *args, **fields: None)
        with Service(url, patch) as service:
            lines = list(measure(service, store, Path(root)))
    print(*lines, sep="\n")
