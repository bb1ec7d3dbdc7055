"""Buckets as they are: the version is exactly the source, or it fails and says what to do."""

import gzip
import re
import socket
import unicodedata
from itertools import count
from urllib.parse import urlsplit

import pytest

from silo.model.errors import Invalid
from silo.service.ingest import versions
from silo.sources import lanes
from silo.store import parts
from tests.support.fake_store import error
from tests.support.trees import MIB, read_tree

KEYS = {"access_key_id": "id", "secret_access_key": "secret"}


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: low)


@pytest.fixture
def imported(service, silo, store):
    def run(url="data", *, then=None, **options):
        """`then` tampers with replies once the request has been accepted."""
        started = silo.imports.from_bucket(url, **{"endpoint": store.url, **options})
        store.tamper = then or store.tamper
        service.drain("plan", "copy")
        return silo.datasets.wait(started)

    return run


def failure(dataset):
    assert dataset.state == "failed"
    return dataset.error


def edited(pattern, replacement):
    """Rewrites listings."""

    def tamper(request, key, reply):
        return reply if key else (*reply[:2], re.sub(pattern, replacement, reply[2]))

    return tamper


# Keys and names


def test_empty_and_dot_segments_are_dropped_and_reported(store, imported, tree):
    store.objects = {"p//q.bin": b"1", "/r.bin": b"2", "./s/./t": b"3", "./": b""}
    dataset = imported()
    assert tree(dataset) == {"p/q.bin": b"1", "r.bin": b"2", "s/t": b"3"}
    assert "'p//q.bin' is stored as 'p/q.bin'." in dataset.notes


def test_keys_that_would_share_a_path_are_both_named(store, imported):
    store.objects = {"p//q.bin": b"1", "p/q.bin": b"2"}
    reason = failure(imported())
    assert "'p//q.bin'" in reason
    assert "'p/q.bin'" in reason


def test_impossible_names_are_named_together(store, imported, tree):
    store.objects = {"../up": b"1", "a/../b": b"2", "n" * 256: b"3", "nul\0": b"4", "ok": b"5"}
    reason = failure(imported())
    assert all(repr(key) in reason for key in store.objects if key != "ok")
    assert tree(imported(exclude=["*..*", "n*"])) == {"ok": b"5"}


def test_a_name_that_is_a_file_and_a_folder_names_the_way_out(store, imported, tree):
    store.objects = {"labels": b"1", "labels.csv": b"2", "labels/0.txt": b"3"}
    assert re.search("'labels' and 'labels/0.txt'.*--exclude 'labels'", failure(imported()))
    assert [*tree(imported(exclude=["labels"]))] == ["labels.csv", "labels/0.txt"]


def test_an_exclusion_is_the_object_of_that_name_or_else_the_folder(store, imported, tree):
    store.objects = {"./a": b"1", "/a": b"2", "a": b"3", "raw/secret": b"4", "raw.txt": b"5"}
    assert tree(imported(exclude=["./a", "/a", "raw"])) == {"a": b"3", "raw.txt": b"5"}


def test_folder_markers_are_folders(store, imported, tree):
    store.objects = {"p/": b"!", "p/img/": b"", "p/img/1.jpg": b"1", "p/odd/": b"!", "q/r/": b""}
    dataset = imported("data/p")
    assert (dataset.files, tree(dataset)) == (1, {"img/": b"", "img/1.jpg": b"1", "odd/": b""})
    assert [note.split("'")[1] for note in dataset.notes] == ["p/", "odd/"]
    with pytest.raises(Invalid, match="no files in s3://data/q/"):
        imported("data/q")


def test_names_are_kept_byte_for_byte(store, imported, tree):
    names = ["u v", "u+v", "u%20v", "\x01", "a\r\nb", "<&>?#", " pad ", "Dog.png", "dog.png", "é"]
    names.append(unicodedata.normalize("NFD", "é"))
    store.objects = {name: name.encode() for name in names}
    assert tree(imported()) == store.objects


def test_a_key_that_is_not_text_is_named(store, imported):
    store.objects, store.tamper = {"cafe": b"1"}, edited(b"cafe", b"caf%E9")
    with pytest.raises(Invalid, match=r"caf\\xe9"):
        imported()


def test_an_empty_object_is_never_asked_for(store, imported, tree):
    store.objects = {"_SUCCESS": b"", "part-0": b"data"}
    assert tree(imported()) == store.objects
    assert not [request for request in store.requests if "_SUCCESS" in request.path]


# Listing


def test_a_failed_listing_leaves_the_version_and_its_cache(
    service, silo, store, imported, tmp_path
):
    store.objects = {"a": b"1"}
    imported()
    cached = service.pulled("data", service.keeper(tmp_path))
    assert "504" in failure(imported(then=lambda *_: error(504, "GatewayTimeout")))
    assert (silo.datasets.get("data").version, read_tree(cached.path)) == (1, store.objects)


def test_selecting_nothing_fails_naming_the_place(store, imported):
    store.objects = {"p/a": b"1"}
    assert "s3://data/p/" in failure(imported("data/p", include=["*.jpg"]))
    with pytest.raises(Invalid, match=r"s3://data/p/\*\.jpg/.*--include"):
        imported("data/p/*.jpg")


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (b"<NextContinuationToken>.*Token>", b"", "no continuation token"),
        (b"(<NextContinuationToken>)[^<]*", rb"\g<1>61", "again and again"),
        (b"</ListBucketResult>", b"", "did not answer as an S3 bucket"),
        (b"<Key>c", b"<Key>a", "would both be stored"),
    ],
)
def test_a_broken_listing_is_never_taken_for_the_whole(
    store, imported, monkeypatch, pattern, replacement, words
):
    monkeypatch.setattr(lanes, "PAGE_KEYS", 1)
    store.objects = dict.fromkeys("abc", b"1")
    assert words in failure(imported(then=edited(pattern, replacement)))


def test_limits_are_refused_as_soon_as_the_listing_passes_them(store, imported, monkeypatch):
    monkeypatch.setattr(lanes, "PAGE_KEYS", 2)
    monkeypatch.setattr(versions, "MAX_FILES", 5)
    store.objects = {f"{n:03}": b"" for n in range(500)}
    assert "at most 5 files" in failure(imported())
    pages = [request for request in store.requests if "max-keys=2" in request.path]
    assert len(pages) <= lanes.PAGES_PER_RUN * (1 + lanes.LANES) < 250  # One round, and one ahead.


# Access and providers


def test_archived_objects_are_counted_before_anything_is_copied(
    service, store, imported, tree, monkeypatch
):
    monkeypatch.setattr(lanes, "PAGE_KEYS", 1)
    store.objects = dict.fromkeys("abcdefg", b"12345")
    store.classes = {"a": "DEEP_ARCHIVE", "g": "GLACIER"}
    failed = imported()
    assert re.search(r"2 archived objects \(10 B\): 'a', 'g'.*restore-object", failure(failed))
    assert failed.files == 0
    assert [*tree(imported(exclude=["a", "g"]))] == [*"bcdef"]


def test_an_archive_class_is_no_obstacle_where_no_restore_is_needed(store, imported, tree):
    store.objects, store.tamper = {"a": b"1"}, edited(b"STANDARD", b"GLACIER")
    assert tree(imported()) == store.objects
    store.objects["b"], store.classes = b"2", {"a": "DEEP_ARCHIVE"}
    assert tree(imported(then=lambda request, key, reply: reply)) == store.objects


@pytest.mark.parametrize(
    "refusal",
    [
        error(301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-2"}),
        (400, {}, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-2</Region>"),
    ],
)
def test_the_region_that_the_store_reports_is_used_and_told(store, imported, refusal):
    store.objects = {"a": b"1"}
    store.tamper = lambda request, key, reply: (
        reply if "/eu-west-2/" in request.headers["Authorization"] else refusal
    )
    dataset = imported(region=" US-west-1 ", **KEYS)
    assert dataset.state == "stored"
    assert "in eu-west-2, not us-west-1" in dataset.notes[0]


@pytest.mark.parametrize("typed", ["store.test", "data.store.test"])
def test_a_store_that_wants_the_bucket_in_its_host_name(store, imported, tree, monkeypatch, typed):
    port, resolve = urlsplit(store.url).port, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))
    store.objects = {"a": b"1"}
    store.tamper = lambda request, key, reply: (
        reply if "data." in request.headers["Host"] else error(403, "PathStyleDomainForbidden")
    )
    assert tree(imported(endpoint=f"http://{typed}:{port}/")) == store.objects


def test_a_store_without_tls_is_told_apart(store, imported):
    with pytest.raises(Invalid, match="write http://"):
        imported(endpoint=store.url.replace("http", "https"))


def test_a_url_may_name_one_object(store, imported, tree):
    store.objects = {"p/a.csv": b"1", "p/a.csv.bak": b"2", "p/b": b"3"}
    dataset = imported(" s3://data/p/a.csv ", name="  my  table ")
    assert (dataset.name, tree(dataset)) == ("my  table", {"a.csv": b"1"})


def test_requester_pays_is_suggested_and_then_signed_into_every_call(store, imported):
    def charge(request, key, reply):
        agreed = "x-amz-request-payer" in request.headers["Authorization"]
        return reply if agreed else error(403, "AccessDenied")

    store.objects, store.tamper = {"a": b"1"}, charge
    with pytest.raises(Invalid, match="--requester-pays"):
        imported(**KEYS)
    assert {request.headers["x-amz-request-payer"] for request in store.requests} == {None}
    assert imported(requester_pays=True, **KEYS).state == "stored"


def test_keys_for_one_prefix_are_enough_and_a_denial_names_action_and_key(store, imported):
    def policy(request, key, reply):
        allowed = key.startswith("p/") if key else "prefix=p%2F" in request.path
        plain = not [name for name in request.headers if "checksum" in name.lower()]
        return reply if allowed and plain and key != "p/secret" else error(403, "AccessDenied")

    store.objects, store.tamper = {"p/a": b"1", "p/secret": b"2", "q": b"3"}, policy
    with pytest.raises(Invalid, match="s3:ListBucket on s3://data/"):
        imported(**KEYS)
    assert "s3:GetObject on 'p/secret'" in failure(imported("data/p", **KEYS))
    assert imported("data/p", exclude=["secret"], **KEYS).state == "stored"


def test_keys_that_expire_stop_it_and_fresh_ones_resume_it(
    service, silo, store, imported, tree, monkeypatch
):
    def lapse(request, key, reply):
        stale = request.headers["X-Amz-Security-Token"] == "old" and (key or "") > "2"
        return error(400, "ExpiredToken") if stale else reply

    monkeypatch.setattr(parts, "PART_FILES", 3)
    store.objects = {str(n): b"data" for n in range(10)}
    assert "silo dataset retry" in failure(imported(then=lapse, session_token="old", **KEYS))
    store.requests.clear()
    resumed = silo.datasets.retry("data", session_token="new", **KEYS)
    service.drain()
    assert tree(silo.datasets.wait(resumed)) == store.objects
    assert "/data/1" not in [request.path for request in store.requests]


# Content


@pytest.mark.parametrize("honours_if_match", [True, False])
def test_an_object_replaced_midway_is_reported(store, imported, monkeypatch, honours_if_match):
    def replace(request, key, reply):
        if key:
            store.objects["a"] = b"B" * 3 * MIB
        return (206, {"ETag": '"b"'}, b"B") if reply[0] == 412 and not honours_if_match else reply

    monkeypatch.setattr(parts, "PART_BYTES", MIB)
    store.objects = {"a": b"A" * 3 * MIB}
    assert "source changed during the import: 'a'" in failure(imported(then=replace))


def test_without_etags_the_time_tells_of_a_change(store, imported):
    def no_etags(request, key, reply):
        if key:
            return reply[0], {"Last-Modified": "Fri, 02 Jan 2026 00:00:00 GMT"}, reply[2]
        return edited(b"<ETag>.*?</ETag>", b"")(request, key, reply)

    store.objects = {"a": b"1"}
    assert "source changed" in failure(imported(then=no_etags))


def test_a_flipped_byte_is_read_again_and_then_fails_by_name(store, imported, tree):
    def flipping(times):
        tries = count()
        return lambda request, key, reply: (
            (*reply[:2], b"wrung") if key == "b" and next(tries) < times else reply
        )

    store.objects = {"a": b"right", "b": b"wrong"}
    assert tree(imported(name="once", then=flipping(1))) == store.objects
    assert "do not match the ETag of 'b'" in failure(imported(then=flipping(100)))


def test_etags_that_only_look_like_md5s_are_no_fault(store, imported, tree, monkeypatch):
    monkeypatch.setattr(store, "_etag", lambda key: f'"{"0" * 32}"')
    store.objects = {str(n): b"%d" % n for n in range(20)}
    assert tree(imported()) == store.objects


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(404, "NoSuchKey"), "'b' is gone"),
        (error(403, "InvalidObjectState"), "'b' is archived"),
        ((200, {}, b"sho"), "wrong number of bytes for 'b'"),
        ((200, {}, b"far too long"), "wrong number of bytes for 'b'"),
    ],
)
def test_an_object_that_is_not_as_listed_fails_by_name(store, imported, reply, words):
    store.objects = {"a": b"1", "b": b"short"}
    assert words in failure(imported(then=lambda r, key, honest: reply if key == "b" else honest))


def test_a_store_that_ignores_ranges_is_refused(store, imported):
    store.objects = {"a": b"whole"}
    store.tamper = lambda request, key, reply: (200, {}, b"whole") if key else reply
    with pytest.raises(Invalid, match="range of 'a'"):
        imported()


def test_bytes_are_those_stored_whoever_compresses_them(store, imported, tree):
    def encode(request, key, reply):
        status, _, body = reply
        wanted, packed = request.headers["Accept-Encoding"] == "gzip", {"Content-Encoding": "gzip"}
        if key == "stored.gz":  # As GCS does.
            return (status, packed, body) if wanted else (200, {}, gzip.decompress(body))
        return (200, packed, gzip.compress(body)) if key and wanted else reply  # As a proxy may.

    store.objects = {"plain": b"text " * 50, "stored.gz": gzip.compress(b"text " * 50)}
    assert tree(imported(then=encode)) == store.objects
