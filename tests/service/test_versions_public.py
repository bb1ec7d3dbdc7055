"""What outsiders get of a public dataset. The silo is on MinIO, which checks signatures."""

import msgspec
import pytest
import urllib3

from silo.aws.bucket import Folder
from silo.client.remote import RemoteVersion
from silo.model.errors import Forbidden, NotFound
from silo.store import manifest
from silo.store.manifest import Manifest
from tests.support.programs import shell_for
from tests.support.trees import noise, read_tree

SECRET = noise(100, seed=1)


@pytest.fixture
def outsider(service):
    return service.user("outsider@example.com", org="other")


@pytest.fixture(autouse=True)
def _silo_on_minio(service, minio, store):
    minio.fill("silo", {})
    client = service.cloud.session.client(
        "s3",
        endpoint_url=minio.url,
        aws_access_key_id=minio.key_id,
        aws_secret_access_key=minio.secret,
        config=service.cloud.silo.client.meta.config,
    )
    service.cloud.silo = Folder(client, "silo") / "datasets"
    store.objects = {"a": noise(100, seed=2), "m": SECRET, "z": noise(100, seed=3)}


def test_outsiders_read_only_while_it_is_public(service, silo, outsider, store, tmp_path):
    dataset = service.imported(store)
    with pytest.raises(NotFound):
        outsider.datasets.get(dataset.id)
    shell_for(silo).run("dataset", "share", "data", "--public")
    silo.imports.from_bucket("data", name="data", endpoint=store.url)
    silo.datasets.cancel("data")

    seen = [
        *outsider.datasets.list(public=True, prefix="da"),
        outsider.datasets.get("default/data"),
    ]
    seen += outsider.datasets.versions(dataset.id, deleted=True)
    assert [(each.version, each.source, each.newer) for each in seen] == [(1, None, None)] * 3
    assert store.url not in msgspec.json.encode(seen).decode()
    keeper = service.keeper(tmp_path, silo=outsider)
    assert read_tree(service.pulled("default/data", keeper, outsider).path) == store.objects
    for change in ("delete", "cancel", "retry"):
        with pytest.raises(Forbidden, match="Only members of 'default'"):
            getattr(outsider.datasets, change)(dataset.id)

    silo.datasets.share("data", "private")
    assert not list(outsider.datasets.list(public=True))
    assert not keeper.check_in().wanted
    with pytest.raises(NotFound):
        RemoteVersion(outsider.api, dataset.version_id)


def test_a_deleted_file_that_lingers_in_a_pack_stays_hidden(
    service, silo, outsider, store, tmp_path
):
    first = service.imported(store)
    del store.objects["m"]
    second = service.imported(store)
    silo.datasets.delete("data@1")
    silo.datasets.share("data", "public")
    a, z = Manifest(second.manifest, RemoteVersion(outsider.api, second.version_id).get).chunks()
    assert SECRET in service.cloud.packs(first.id).get(a.pack)

    def link(start, end, version=second):
        span = {"pack": a.pack, "start": start, "end": end, "first": ("a", 0), "last": ("z", 0)}
        path = f"/versions/{version.version_id}/links"
        return outsider.api.call("POST", path, list[str], {"spans": [span]})[0]

    end = a.position + a.stored
    for refused in ((end, z.position), (a.position, z.position + z.stored), (end, end)):
        with pytest.raises(NotFound, match="has no bytes"):
            link(*refused)
    with pytest.raises(NotFound, match="no version"):
        link(end, z.position, first)
    with pytest.raises(NotFound):
        list(outsider.datasets.diff(second.ref, since=first.ref))

    url = link(a.position, end)
    given = urllib3.request("GET", url, headers={"Range": f"bytes={a.position}-{end - 1}"})
    assert (given.status, given.data) == (206, store.objects["a"])
    for headers in ({}, {"Range": f"bytes={end}-{z.position - 1}"}):
        reply = urllib3.request("GET", url, headers=headers)
        assert reply.status in (400, 403)
        assert SECRET not in reply.data
    outsider.datasets.download("default/data", tmp_path)
    assert read_tree(tmp_path) == store.objects


def test_neighbours_in_a_pack_may_be_far_apart_in_the_manifest(
    service, silo, outsider, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(manifest, "SHARD_CHUNKS", 2)
    wanted = dict(store.objects)
    service.imported(store)
    store.objects |= {f"{letter}/{n}": b"" for letter in "bn" for n in range(8)}
    service.imported(store)
    silo.datasets.share("data", "public")
    outsider.datasets.download("default/data", tmp_path, include=["?"])
    assert read_tree(tmp_path) == wanted
