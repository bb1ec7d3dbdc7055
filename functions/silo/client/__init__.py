"""The Python SDK.

silo = Silo()
dataset = silo.datasets.wait(silo.imports.from_bucket("s3://open-data/images"))
silo.caches.wait(silo.caches.add(dataset.ref, ["gpu-east"]))
"""

from silo.client.accounts import Members, Orgs, Tokens
from silo.client.api import Api
from silo.client.clusters import Caches, Clusters
from silo.client.datasets import Datasets
from silo.client.imports import Imports
from silo.client.login import find_login
from silo.client.preparations import Preparations
from silo.client.uploads import Uploads

__all__ = ["Silo"]


class Silo:
    """What is not given comes from SILO_URL, SILO_TOKEN and SILO_ORG, then from `silo login`."""

    def __init__(
        self, url: str | None = None, token: str | None = None, org: str | None = None
    ) -> None:
        login = find_login(url, token, org)
        self.api = Api(login.url, login.token, login.org)
        self.orgs = Orgs(self.api)
        self.members = Members(self.api)
        self.tokens = Tokens(self.api)
        self.datasets = Datasets(self.api)
        self.imports = Imports(self.api)
        self.uploads = Uploads(self.api)
        self.preparations = Preparations(self.api)
        self.clusters = Clusters(self.api)
        self.caches = Caches(self.api)
