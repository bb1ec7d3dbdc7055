"""The list of datasets as people want it: searched, and with the clusters that hold each."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from silo.model.base import Page
from silo.model.clusters import Cache, CacheInfo
from silo.model.datasets import DatasetInfo
from silo.model.errors import NotFound
from silo.model.names import is_id
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.fleet import caches, clusters
from silo.service.paging import Paging


def search(
    actor: Actor, paging: Paging, text: str, public: bool = False, deleted: bool = False
) -> Page[DatasetInfo]:
    """By id, or by the start of the name in the first of its usual spellings that finds any."""
    if is_id(text):
        with suppress(NotFound):
            return Page([datasets.show(actor, text)])
    after = paging["after"]
    for spelling in dict.fromkeys((text, text.lower(), text.capitalize(), text.upper())):
        if after is None or after.startswith(spelling):
            page = datasets.list_datasets(actor, paging, public, spelling, deleted)
            if page.items or page.next:
                return page
    return Page([])


def holders(actor: Actor, shown: Sequence[DatasetInfo]) -> dict[str, list[CacheInfo]]:
    """The caches of just these versions, by dataset. Full clusters make it cost no more."""
    cloud = actor.cloud
    usable = {cluster.id: cluster for cluster in clusters.all_of(cloud, actor.org.id)}
    keys = (
        {"cluster": id, "dataset": info.id, "version": info.version_id}
        for info in shown
        for id in usable
    )
    found = defaultdict(list)
    joined = caches.join(cloud, cloud.table.get_many(Cache, keys))
    for cache, dataset, version in sorted(joined, key=lambda j: usable[j.cache.cluster].name):
        info = caches.describe(cache, dataset, version, usable[cache.cluster])
        if info.state != "evicted":
            found[dataset.id].append(info)
    return found
