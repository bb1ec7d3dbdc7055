"""The Python SDK.

silo = Silo()
dataset = silo.datasets.wait(silo.imports.from_bucket("s3://open-data/images"))
silo.caches.wait(silo.caches.add(dataset.ref, ["gpu-east"]))
"""

from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from silo.client.accounts import Activity, Members, Orgs, Tokens
    from silo.client.clusters import Caches, Clusters
    from silo.client.containers import Containers
    from silo.client.datasets import Datasets
    from silo.client.imports import Imports
    from silo.client.preparations import Preparations
    from silo.client.results import Results
    from silo.client.uploads import Uploads

__all__ = ["Silo"]


class Silo:
    """What is not given comes from SILO_URL, SILO_TOKEN and SILO_ORG, then from `silo login`.

    Each part is imported when it is first used, so that commands start quickly.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, org: str | None = None
    ) -> None:
        from silo.client.api import Api
        from silo.client.login import find_login

        login = find_login(url, token, org)
        self.api = Api(login.url, login.token, login.org)

    @cached_property
    def orgs(self) -> "Orgs":
        from silo.client.accounts import Orgs

        return Orgs(self.api)

    @cached_property
    def members(self) -> "Members":
        from silo.client.accounts import Members

        return Members(self.api)

    @cached_property
    def tokens(self) -> "Tokens":
        from silo.client.accounts import Tokens

        return Tokens(self.api)

    @cached_property
    def datasets(self) -> "Datasets":
        from silo.client.datasets import Datasets

        return Datasets(self.api)

    @cached_property
    def imports(self) -> "Imports":
        from silo.client.imports import Imports

        return Imports(self.api)

    @cached_property
    def uploads(self) -> "Uploads":
        from silo.client.uploads import Uploads

        return Uploads(self.api)

    @cached_property
    def preparations(self) -> "Preparations":
        from silo.client.preparations import Preparations

        return Preparations(self.api)

    @cached_property
    def clusters(self) -> "Clusters":
        from silo.client.clusters import Clusters

        return Clusters(self.api)

    @cached_property
    def caches(self) -> "Caches":
        from silo.client.clusters import Caches

        return Caches(self.api)

    @cached_property
    def containers(self) -> "Containers":
        from silo.client.containers import Containers

        return Containers(self.api)

    @cached_property
    def results(self) -> "Results":
        from silo.client.results import Results

        return Results(self.api)

    @cached_property
    def activity(self) -> "Activity":
        from silo.client.accounts import Activity

        return Activity(self.api)
