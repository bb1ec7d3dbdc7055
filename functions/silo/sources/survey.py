"""A first look at a bucket, while its user waits: it finds the common mistakes, and mends some."""

import re
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from silo.model.errors import Invalid
from silo.model.sources import BucketSource
from silo.sources.address import REGION
from silo.sources.base import Reply
from silo.sources.bucket import Bucket
from silo.sources.pages import parse_page
from silo.sources.refusals import Archived, code_of, refusal
from silo.store.parts import Entry, Piece
from silo.store.paths import fault

SAMPLE_KEYS = 100
_WANTS_VIRTUAL_HOST = re.compile(rb"(?i)virtual.?host|path.?style|SecondLevelDomain|InvalidPathAcc")

Opener = Callable[[BucketSource], Bucket]


def survey(typed: BucketSource, opened: Opener) -> tuple[BucketSource, list[str]]:
    """The source as it really is, and notes on what was mended."""
    spec, reply = _reach(typed, opened)
    page = parse_page(reply.body, spec.prefix)
    files = [entry for entry in page.entries if entry.key and not entry.key.endswith("/")]
    if not files and not page.token:
        spec, files = _as_one_object(spec, opened)
    keys = [entry.key for entry in page.entries]
    # MinIO walks its disks to the end of the prefix for every lane, however short.
    spec = replace(spec, parallel=keys == sorted(keys) and reply.headers.get("Server") != "MinIO")
    names = (name for name in spec.exclude if "*" not in name and not name.endswith("/"))
    exact = tuple(name for name in names if _object(replace(spec, only=name), opened))
    spec = replace(spec, exact=exact)
    selected = spec.selector()
    readable = [e for e in files if e.size and selected(e.key) and not fault(e.key)]
    with suppress(Archived):  # The plan reports all of those together.
        list(opened(spec).read(Piece(entry, 0, 1) for entry in readable[:1]))
    moved = f"The bucket is in {spec.region}, not {typed.region}, so it is read there."
    return spec, [moved] if spec.region != typed.region else []


def _reach(spec: BucketSource, opened: Opener) -> tuple[BucketSource, Reply]:
    tried = set()
    while (reply := opened(spec).first_page(SAMPLE_KEYS)).status != 200:
        tried.add(spec)
        mended = _mended(spec, reply)
        if mended in tried or len(tried) > 2:
            raise refusal(reply, spec)
        spec = mended
    return spec, reply


def _mended(spec: BucketSource, reply: Reply) -> BucketSource:
    in_body = re.search(rb"<Region>([\w-]+)</Region>", reply.body)
    region = reply.headers.get("x-amz-bucket-region") or (in_body and in_body[1].decode())
    if region and region != spec.region and REGION.fullmatch(region):
        return replace(spec, region=region)
    if spec.endpoint and not spec.virtual_host:
        without_bucket = spec.endpoint.replace(f"://{spec.bucket}.", "://")
        if _WANTS_VIRTUAL_HOST.search(reply.body) or (
            without_bucket != spec.endpoint and code_of(reply) == "NoSuchKey"
        ):
            return replace(spec, endpoint=without_bucket, virtual_host=True)
    return spec


def _as_one_object(spec: BucketSource, opened: Opener) -> tuple[BucketSource, list[Entry]]:
    folder, slash, name = spec.prefix.removesuffix("/").rpartition("/")
    one = replace(spec, prefix=folder + slash, only=name)
    if name and (found := _object(one, opened)):
        return one, [found]
    advice = "Check the bucket and the prefix."
    if "*" in spec.prefix:
        advice = "Give the folder alone, and the pattern with --include."
    raise Invalid(
        f"There are no files in {spec.location}. {advice}",
        field="prefix" if spec.prefix else "bucket",
    )


def _object(spec: BucketSource, opened: Opener) -> Entry | None:
    with suppress(Invalid):  # Keys that may list only a folder are refused here.
        return next(iter(opened(spec).list(None).runs[0]), None)
    return None
