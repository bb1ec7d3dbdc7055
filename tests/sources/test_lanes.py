"""Parallel listing gives every key once, in far fewer round trips."""

import asyncio
import json
import random
from bisect import bisect_left, bisect_right
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silo.model import sources
from silo.model.errors import Invalid
from silo.model.sources import BucketSource
from silo.sources import lanes
from silo.sources.bucket import Bucket
from silo.sources.survey import survey
from silo.sources.web import shared_web
from silo.store.parts import Entry

SEEDED = random.Random(0)
SHAPES = {
    "numbered": [f"train/{n:08}.jpg" for n in range(100_000)],
    "hashed": [f"blobs/{SEEDED.randbytes(8).hex()}" for _ in range(100_000)],
    "classes": [
        f"{s}/n{c * 7919:08}/{n}.jpg" for s in "ab" for c in range(100) for n in range(500)
    ],
    "dated": [
        f"day=2026-{m:02}-{d:02}/{n}" for m in range(12) for d in range(30) for n in range(280)
    ],
}
START_AFTER = [
    bisect_right,
    bisect_left,
    lambda keys, name: 0,
    lambda keys, name: bisect_right(keys, name) + 3,
    lambda keys, name: len(keys) if "/" in name else bisect_right(keys, name),
]


class Keys:
    def __init__(self, keys, start_after=bisect_right):
        self.keys, self.start_after = keys, start_after
        self.pages = self.probes = self.listings = 0

    async def ask(self, after, token, count):
        self.pages, self.probes = self.pages + (count > 1), self.probes + (count == 1)
        start = int(token or (self.start_after(self.keys, after) if after else 0))
        more = start + count < len(self.keys)
        entries = [Entry(key, 0, "") for key in self.keys[start : start + count]]
        return lanes.Page(entries, str(start + count) if more else None)

    def listed(self, landmarks=(), between=lambda cursor: None):
        found, cursor = [], None
        while True:
            listing = asyncio.run(lanes.next_listing(self.ask, cursor, landmarks, parallel=True))
            found += [entry.key for run in listing.runs for entry in run]
            self.listings += 1
            if (cursor := listing.cursor) is None:
                return sorted(found)
            between(cursor)


@given(
    st.sets(st.text("ab/0é\U0001f600", min_size=1, max_size=6), min_size=30, max_size=300),
    st.lists(st.text("ab/0é", max_size=3), max_size=4),
    st.sampled_from(START_AFTER),
)
def test_every_key_comes_once(keys, landmarks, start_after):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "PAGE_KEYS", 2)
        assert Keys(sorted(keys), start_after).listed(landmarks) == sorted(keys)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_wide_bucket_takes_few_rounds_and_few_extra_pages(shape):
    bucket = Keys(sorted(SHAPES[shape]))
    assert bucket.listed() == bucket.keys
    assert bucket.listings <= 6, "one lane takes 25"
    assert bucket.pages <= 120


def test_landmarks_spare_the_first_round():
    bucket = Keys(SHAPES["numbered"])
    assert bucket.listed(bucket.keys[8192::8192]) == bucket.keys
    assert bucket.listings <= 3


def test_a_small_listing_asks_for_nothing_but_its_pages():
    bucket = Keys(SHAPES["numbered"][:2000])
    bucket.listed()
    assert (bucket.pages, bucket.probes) == (2, 0)


def test_an_unsorted_listing_stays_in_one_lane():
    bucket = Keys(SHAPES["hashed"][:10_000])
    assert (bucket.listed(), bucket.probes) == (sorted(bucket.keys), 0)


def test_lanes_that_do_not_meet_fail():
    bucket = Keys(SHAPES["numbered"][:])

    def delete_a_boundary(cursor):
        boundary = json.loads(cursor)[0]["stop"]
        bucket.keys = [key for key in bucket.keys if key != boundary]

    with pytest.raises(Invalid, match="left the listing"):
        bucket.listed(between=delete_a_boundary)


def test_minio_can_be_listed_in_lanes_but_is_not_by_default(minio, monkeypatch):
    monkeypatch.setattr(lanes, "PAGE_KEYS", 3)
    keys = sorted(f"{d}{n}" for d in ("a b/", "a-", "a/", "b/c/", "é+/") for n in range(20))
    minio.fill("lanes", {f"p/{key}": b"x" for key in keys})
    typed = BucketSource(endpoint=minio.url, region="us-east-1", bucket="lanes", prefix="p/")
    secrets = sources.Keys(access_key_id=minio.key_id, secret_access_key=minio.secret)
    opened = partial(Bucket, keys=secrets, web=shared_web(True))
    listings = [opened(typed).list(None)]
    while cursor := listings[-1].cursor:
        listings.append(opened(typed).list(cursor))
    assert sorted(e.key for listing in listings for run in listing.runs for e in run) == keys
    assert len(listings[1].runs) > 1
    assert not survey(typed, opened)[0].parallel
