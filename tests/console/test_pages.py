"""What the pages show and do, over plain HTTP."""

import html
import re
import tomllib

from silo.service.catalog import zips
from tests.console.browsing import Visitor, chromium
from tests.console.scale import Measured, add_datasets, give_files
from tests.prepare.kit import CHAT, Bench, conversation, jsonl
from tests.service.kit import store_result
from tests.support.fake_store import error

HOSTILE = '"><img src=x onerror=alert(1)>{{7*7}}`'


def text(reply):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", reply.text)).split())


def links(reply):
    return [html.unescape(href) for href in re.findall(r'<a [^>]*href="(/[^"]*)"', reply.text)]


def test_every_link_works_and_names_stay_text(service, silo, visitor, store, tmp_path):
    store.objects = {f"{HOSTILE}/{HOSTILE}": b"1"}
    service.imported(store, HOSTILE)
    store.objects[HOSTILE + ".txt"] = b"2"
    dataset = service.imported(store, HOSTILE)
    service.pulled(dataset.ref, service.keeper(tmp_path / "root", HOSTILE))
    silo.containers.create(HOSTILE, HOSTILE, dataset=dataset.ref)
    used = {"id": dataset.id, "name": HOSTILE, "org": HOSTILE, "version": 1, "mount": HOSTILE}
    run = dict.fromkeys(("origin", "experiment", "user", "command", "cluster"), HOSTILE)
    store_result(service, tmp_path / "run", datasets=[used], **run)
    silo.tokens.create(HOSTILE), silo.orgs.create(HOSTILE)

    waiting, seen, showing = ["/"], set(), 0
    while waiting:
        reply = visitor.get(waiting.pop())
        assert "<img src=x" not in reply.text
        showing += HOSTILE[:-1] in text(reply)
        fresh = {href for href in links(reply) if "/zip" not in href} - seen
        seen |= fresh
        waiting += [href for href in fresh if "org=default" in href]

    assert showing > 20
    assert "<img src=x" not in visitor.get("/cache", 404, params={"dataset": f"`{HOSTILE}"}).text


def test_a_failure_is_explained_and_retried(service, visitor, store):
    store.objects = {"a.txt": b"1"}
    page = visitor.post("/imports/bucket", bucket="data", endpoint=store.url).url
    store.tamper = lambda request, key, reply: error(403, "AccessDenied")
    service.drain()

    failed = visitor.get(page.removeprefix(service.url))
    assert "Version 1 failed The store denied" in text(failed)
    store.tamper = lambda request, key, reply: reply
    visitor.post(re.search(r'action="(\S*/retry)', failed.text)[1])
    service.drain()

    stored = text(visitor.get(page.removeprefix(service.url)))
    assert "stored Version 1" in stored
    assert ".txt 1 1 B" in stored
    launch = tomllib.loads("\n".join(re.findall(r'\w+ = "[^"]*"', stored)))
    assert service.operator.datasets.get(launch["dataset_id"]).name == "data"


def test_an_import_of_an_unchanged_source_says_so(service, visitor, store):
    store.objects = {"a": b"1"}
    service.imported(store)
    page = visitor.post("/imports/bucket", bucket="data", endpoint=store.url).url

    service.drain()

    assert "The source has not changed" in text(visitor.get(page.removeprefix(service.url)))


def test_sharing_pinning_deleting_and_restoring(service, silo, visitor, store, tmp_path):
    store.objects = {"a": b"1"}
    dataset = service.imported(store, "Images")
    service.pulled(dataset.ref, service.keeper(tmp_path))
    outsider = Visitor(service.url).signed_in(service.user("eve@example.com", "other").api.token)
    path, cache = f"/datasets/{dataset.id}", f"/clusters/gpu/caches/{dataset.ref}"
    outsider.get(path, 404)
    outsider.get("/datasets?org=default", 404)

    visitor.post(f"{path}/access", access="public")
    assert "Images" in text(outsider.get("/datasets?show=public&q=ima"))
    assert store.url not in outsider.get(path).text
    outsider.post(f"{path}/delete", 403)

    visitor.post("/caches", dataset=dataset.id, clusters="gpu", follow="true", pin="true")
    assert "gpu gets each new version" in text(visitor.get(path))
    assert "each new version" not in text(
        visitor.post(f"{path}/unfollow", cluster="gpu", back=path)
    )
    assert "is pinned" in text(visitor.post(f"{cache}/remove", 409))
    visitor.post(f"{cache}/unpin")
    assert "evicted" in text(visitor.post(f"{cache}/remove", back="/clusters/gpu"))

    assert "Deleted Images" in text(visitor.post(f"{path}/delete"))
    assert "Restore" in text(visitor.get("/datasets?show=deleted"))
    visitor.post(f"{path}/restore")
    assert silo.datasets.get("Images").access == "private"


def test_a_zip_that_takes_a_while_gets_a_waiting_page(service, visitor, tmp_path, monkeypatch):
    monkeypatch.setattr(zips, "WAIT_SECONDS", 0)
    store_result(service, tmp_path)

    waiting = visitor.get("/results/r1/zip")
    service.drain()

    assert "starts by itself" in text(waiting)
    assert waiting.headers["Refresh"] == "1"
    assert visitor.get("/results/r1/zip").content.startswith(b"PK")


def test_a_prepared_dataset_shows_its_masks(service, silo, visitor, store, tmp_path):
    store.objects = {"a.jsonl": jsonl([conversation("Why <b>?", "Because.")])}
    service.imported(store, "chats")
    prepared = silo.preparations.start("chats", Bench(tmp_path).document(**CHAT))
    service.drain()

    page = visitor.get(f"/datasets/{prepared.id}")

    assert re.search(r'"mask untrained">[^<]*Why &lt;b&gt;\?', page.text)
    assert '"mask trained">Because.' in page.text
    assert "Prepared from chats@1" in text(page)


def test_pages_read_no_more_as_datasets_and_files_grow(service, visitor, store, tmp_path):
    store.objects = {"a": b"1"}
    dataset = service.imported(store)
    service.pulled(dataset.ref, service.keeper(tmp_path))
    measured = Measured(service, visitor, dataset)
    add_datasets(service, dataset, range(60))
    give_files(service, dataset, 300)
    few = {page: measured.reads(page) for page in measured.pages}

    add_datasets(service, dataset, range(60, 300))
    give_files(service, dataset, 30_000)

    assert {page: measured.reads(page) for page in measured.pages} == few
    assert max(requests for requests, records in few.values()) <= 30
    second = visitor.get(next(href for href in links(visitor.get("/")) if "after=" in href))
    assert re.findall(r"set-\d+", text(second))[0] == "set-00024"


def test_a_refusal_is_shown_though_its_page_has_moved(service, visitor, store):
    store.objects = {"a": b"1"}
    dataset = service.imported(store)
    stop = f"/datasets/{dataset.ref}/cancel"
    reason = re.search(r'role="alert">([^<]+)', visitor.post(stop, 409).text)[1]

    assert reason in visitor.post(stop, back=f"/versions/{dataset.version_id}").text


def test_a_refused_import_asks_again_for_the_secrets_that_were_given(visitor):
    form = {"back": "/datasets/new", "bucket": "Bad Bucket!"}
    keys = {"access_key_id": "id", "secret_access_key": "s3cret", "session_token": "t0ken"}

    plain = visitor.post("/imports/bucket", 422, **form).text
    keyed = visitor.post("/imports/bucket", 422, **form, **keys).text

    assert (plain.count("Paste it again"), keyed.count("Paste it again")) == (0, 2)
    assert "<details>" in plain
    assert "<details open>" in keyed
    assert not re.search("s3cret|t0ken", keyed)


def test_a_refused_cache_form_keeps_its_clusters(service, silo, visitor, store):
    store.objects = {"a": b"1"}
    dataset = service.imported(store)
    east, _ = silo.clusters.register("east"), silo.clusters.register("west")
    form = {"back": f"/cache?dataset={dataset.id}", "dataset": "gone", "clusters": east.id}

    refused = visitor.post("/caches", 404, **form)

    assert re.findall(r'name="clusters" value="(\S+)" checked', refused.text) == [east.id]


def test_keys_for_a_retry_may_be_temporary_and_outlast_live_updates(service, silo, visitor, store):
    store.objects = {"a": b"1"}
    dataset = service.imported(store, "data")
    visitor.post("/caches", dataset=dataset.id, clusters=silo.clusters.register("gpu").id)
    store.objects["b"] = b"2"
    visitor.post("/imports/bucket", bucket="data", endpoint=store.url)
    store.tamper = lambda request, key, reply: error(403, "AccessDenied")
    service.drain()
    with chromium() as browser:
        page = browser.new_page()
        page.goto(silo.tokens.console_link())
        page.get_by_role("link", name="data", exact=True).click()

        page.get_by_label("Session token").fill("temporary")
        page.get_by_label("Session token").blur()
        page.locator("[data-live]").evaluate_all("all => all.forEach(p => p.dataset.old = '')")
        page.wait_for_selector("#head:not([data-old])")

        assert page.get_by_label("Session token").input_value() == "temporary"


def test_a_dataset_whose_name_was_taken_is_restored_under_another(service, silo, visitor, store):
    store.objects = {"a": b"1"}
    old = silo.datasets.delete(service.imported(store).id)
    service.imported(store)
    path, form = f"/datasets/{old.id}/restore", {"back": "/?show=deleted", "restoring": old.id}
    assert "New name" not in text(visitor.get("/?show=deleted"))

    assert "New name Another dataset is now called" in text(visitor.post(path, 409, **form))
    visitor.post(path, name="older", **form)

    assert silo.datasets.get("older").id == old.id
