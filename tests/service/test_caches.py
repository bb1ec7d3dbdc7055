import time

import pytest
import time_machine

from silo.model.errors import Forbidden, NotFound, Unauthorized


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
