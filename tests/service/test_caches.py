import time

import pytest
import time_machine

from silo.model.base import Page
from silo.model.clusters import CacheInfo, FanOut
from silo.model.errors import Forbidden, NotFound, Unauthorized
from tests.support.programs import shell_for


@pytest.fixture
def dataset(service, store):
    store.objects = {"a": b"one", "b": b"two"}
    return service.imported(store)


def states(silo):
    return {cache.cluster: cache.state for cache in silo.caches.list()}


def test_one_request_fans_out_to_several_clusters(service, silo, dataset, tmp_path):
    keepers = [service.keeper(tmp_path / name, name) for name in ("east", "west")]
    silo.caches.add("data", ["east", "west", "east"])
    assert keepers[0].check_in().wanted == []
    service.drain(twice=True)
    for keeper in keepers:
        [cache] = keeper.check_in().wanted
        assert cache.bytes_lacking == 6
        keeper.provide(cache, lambda state, done: None)
    assert states(silo) == {"east": "available", "west": "available"}
    assert [e["detail-type"] for e in service.events()].count("Cache Available") == 2


@pytest.mark.parametrize("limit", [1, 2, 3, 100])
def test_the_list_of_all_caches_goes_on_from_any_page(service, silo, store, dataset, limit):
    service.imported(store, "more")
    for name in ("west", "idle", "east"):
        silo.clusters.register(name)
    for name in ("data", "more"):
        silo.caches.add(name, ["east", "west"])
    listed, page = [], Page([], "")
    while page.next is not None:
        page = silo.api.call(
            "GET", "/caches", Page[CacheInfo], after=page.next or None, limit=limit
        )
        assert len(page.items) <= limit
        listed += page.items
    assert listed == [*silo.caches.list("east"), *silo.caches.list("west")]
    assert len(listed) == 4


def test_an_unknown_cluster_refuses_the_whole_request(silo, dataset):
    silo.clusters.register("east")
    with pytest.raises(NotFound, match="wset"):
        silo.caches.add("data", ["east", "wset"])
    assert states(silo) == {}


def test_a_cluster_token_reads_only_what_was_asked_for(service, silo, dataset, tmp_path):
    api = service.keeper(tmp_path).service.api
    with pytest.raises(NotFound):
        api.call("GET", f"/versions/{dataset.version_id}/manifest", dict)
    with pytest.raises(Forbidden):
        api.call("GET", "/datasets", dict)
    silo.caches.add("data", ["gpu"])
    assert (
        dataset.manifest
        in api.call("GET", f"/versions/{dataset.version_id}/manifest", dict)["urls"]
    )


@pytest.mark.parametrize("change", ["rotate", "revoke"])
def test_an_old_cluster_token_is_refused(service, silo, tmp_path, change):
    keeper = service.keeper(tmp_path)
    keeper.check_in()
    getattr(silo.clusters, change)("gpu")
    with pytest.raises(Unauthorized):
        keeper.check_in()


def test_no_cache_stays_in_progress_for_ever(service, silo, dataset, tmp_path):
    keeper = service.keeper(tmp_path)
    [cache] = silo.caches.add("data", ["gpu"])
    keeper.service.report(cache, "downloading")
    with time_machine.travel(time.time() + 600):
        service.sweep()
        assert states(silo) == {"gpu": "queued"}
    with time_machine.travel(time.time() + 2 * 86400):
        service.sweep()
        [failed] = silo.caches.list()
    assert failed.state == "failed"
    assert "silo agent" in failed.error
    assert silo.caches.add("data", ["gpu"])[0].state == "queued"


def test_each_new_version_goes_to_the_clusters_that_follow(service, silo, store, dataset):
    for name in ("east", "west", "south"):
        silo.clusters.register(name)
    silo.caches.add("data", ["east", "west"], follow=True)
    assert silo.caches.unfollow("data", "west") == ["east"]
    assert shell_for(silo).run("cache", "following", "data").stdout == "CLUSTER\neast\n"
    store.objects["c"] = b"three"
    second = service.imported(store)
    [cache] = silo.caches.locate("data@2").caches
    assert (cache.cluster, cache.bytes_lacking) == ("east", 11)
    silo.caches.remove("data@2", "east")
    service.cloud.queues.send(FanOut(second.version_id, second.id))
    service.drain()
    assert silo.caches.locate("data@2").caches == []


@pytest.mark.parametrize(
    ("change", "outcome"),
    [({"c": b"3"}, (2, "queued")), ({}, (1, "queued")), ({"a/b": b"clash"}, (2, "failed"))],
    ids=["stored", "unchanged", "failed"],
)
def test_a_request_made_during_an_import_ends_with_it(
    service, silo, store, dataset, tmp_path, change, outcome
):
    keeper = service.keeper(tmp_path)
    store.objects |= change
    importing = silo.imports.from_bucket("data", endpoint=store.url)
    [asked] = silo.caches.add(importing.ref, ["gpu"])
    service.drain("dispatch")
    assert keeper.check_in().wanted == []
    service.drain()
    assert [(cache.version, cache.state) for cache in silo.caches.list()] == [outcome]
    for cache in keeper.check_in().wanted:
        keeper.provide(cache, lambda state, done: None)
    assert silo.caches.wait([asked])[0].state == outcome[1].replace("queued", "available")


def test_a_transfer_is_sized_before_it_is_asked_for(service, silo, store, dataset, tmp_path):
    service.pulled("data", service.keeper(tmp_path, "warm"))
    silo.clusters.register("cold"), silo.clusters.configure("cold", max_bytes=10)
    store.objects["c"] = b"three"
    service.imported(store)
    cold, warm = silo.caches.transfers("data")
    assert (cold.bytes, warm.bytes, warm.refusal) == (11, 5, None)
    assert "budget" in cold.refusal
    assert [transfer.bytes for transfer in silo.caches.transfers("data@1")] == [6, 0]
    shell, dry_run = shell_for(silo), ("cache", "add", "data", "--dry-run", "--cluster")
    assert [transfer["bytes"] for transfer in shell.json(*dry_run, "warm")] == [5]
    assert "budget" in shell.run(*dry_run, "cold", code=1).stderr
    assert [cache.version for cache in silo.caches.list()] == [1]


def test_a_silent_agent_shows_on_its_cluster_and_its_caches(service, silo, dataset, tmp_path):
    service.pulled("data", service.keeper(tmp_path))
    with time_machine.travel(time.time() + 600):
        assert silo.clusters.get("gpu").state == next(silo.caches.list()).cluster_state == "silent"


def test_a_removed_cluster_frees_its_name(silo):
    old = silo.clusters.register("gpu")
    silo.clusters.remove("gpu")
    assert [silo.clusters.register("gpu").id] == [cluster.id for cluster in silo.clusters.list()]
    with pytest.raises(NotFound):
        silo.clusters.rotate(old.id)


def test_a_damaged_version_on_a_cluster_does_not_keep_a_later_one_out(
    service, silo, store, dataset, tmp_path
):
    keeper = service.keeper(tmp_path)
    service.pulled("data", keeper)
    for name in "cd":
        store.objects[name] = b"three"
        service.imported(store)
    service.cloud.manifests(dataset.id).delete(dataset.manifest)
    [transfer] = silo.caches.transfers("data")
    assert (transfer.bytes, transfer.exact) == (16, False)
    silo.caches.add("data", [transfer.cluster])
    service.drain()
    assert {cache.version for cache in keeper.check_in().wanted} == {1, 3}
    assert service.pulled("data", keeper).bytes_fetched == 10
