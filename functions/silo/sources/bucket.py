"""A folder in any S3-compatible bucket."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from email.utils import parsedate_to_datetime
from hashlib import md5
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from silo.model.errors import Invalid
from silo.model.sources import BucketSource, Keys
from silo.model.text import examples
from silo.sources.base import Listing, Reply
from silo.sources.lanes import Page, next_listing
from silo.sources.pages import etag_of, modified_ms, parse_page
from silo.sources.ranges import check_range, range_header
from silo.sources.refusals import changed, refusal
from silo.store.parts import Entry, Piece

if TYPE_CHECKING:
    from silo.sources.web import Web

MAX_PAGE_BYTES = 16 << 20
MAX_DOUBTS = 8
_MD5 = re.compile("[0-9a-f]{32}")


class Bucket:
    def __init__(self, spec: BucketSource, keys: Keys, web: "Web", patient: bool = True) -> None:
        self._spec, self._web, self._patient = spec, web, patient
        self._url = _bucket_url(spec)
        # The signer would spend a twentieth of a small file's time on finding the host again.
        self._signed = {"Host": urlsplit(self._url).netloc.lower()}
        if spec.requester_pays:
            self._signed["x-amz-request-payer"] = "requester"
        self._etags_are_md5 = spec.endpoint is None
        self._unlike_etag: list[str] = []
        # Without keys, requests go unsigned. Nothing here can reach for the Lambda's own.
        self._signer = None
        if keys.access_key_id and keys.secret_access_key:
            credentials = Credentials(
                keys.access_key_id, keys.secret_access_key, keys.session_token
            )
            self._signer = S3SigV4Auth(credentials, "s3", spec.region)

    def list(self, cursor: str | None, landmarks: Sequence[str] = ()) -> Listing:
        if only := self._spec.only:
            page = self._web.run(self._page("", None, 1))
            return Listing([[e for e in page.entries if e.key == only]], None, page.archived)
        return self._web.run(next_listing(self._page, cursor, landmarks, self._spec.parallel))

    def first_page(self, count: int) -> Reply:
        return self._web.run(self._ask("", None, count))

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        yield from self._web.in_order(pieces, lambda piece: piece.length, self._verified)
        if self._etags_are_md5 and self._unlike_etag:
            raise Invalid(
                f"The store sent bytes that do not match the ETag of {examples(self._unlike_etag)}"
                ", twice. Upload that to the source again, or leave it out with --exclude."
            )

    async def _ask(self, after: str, token: str | None, count: int) -> Reply:
        spec = self._spec
        query = {"encoding-type": "url", "list-type": 2, "max-keys": count}
        query["prefix"] = spec.prefix + spec.only
        if token:
            query["continuation-token"] = token
        elif after:
            query["start-after"] = spec.prefix + after
        url = f"{self._url}/?{urlencode(query, quote_via=quote)}"
        extra = {} if spec.endpoint else {"x-amz-optional-object-attributes": "RestoreStatus"}
        return await self._get(url, {"Accept-Encoding": "identity"}, MAX_PAGE_BYTES, extra)

    async def _page(self, after: str, token: str | None, count: int) -> Page:
        reply = await self._ask(after, token, count)
        if reply.status != 200:
            raise refusal(reply, self._spec)
        return parse_page(reply.body, self._spec.prefix)

    async def _verified(self, piece: Piece) -> bytes:
        """An ETag is often the MD5, but no store promises it. So a mismatch is read again, and a
        second one counts only where other objects show that this store's ETags are MD5s."""
        reply, etag = await self._fetch(piece), etag_of(piece.entry)
        hopeless = len(self._unlike_etag) >= MAX_DOUBTS
        if hopeless or piece.length < piece.entry.size or not self._may_be_md5(etag, reply):
            return reply.body
        if md5(reply.body, usedforsecurity=False).hexdigest() != etag:
            first, reply = reply, await self._fetch(piece)
            if md5(reply.body, usedforsecurity=False).hexdigest() != etag:
                self._etags_are_md5 |= first.body != reply.body
                self._unlike_etag.append(self._spec.prefix + piece.entry.key)
                return reply.body
        self._etags_are_md5 = True
        return reply.body

    def _may_be_md5(self, etag: str, reply: Reply) -> bool:
        """Encryption gives ETags of another kind, but for AWS's default. So can GCS."""
        encryption = reply.headers.get("x-amz-server-side-encryption")
        plain = encryption is None or (encryption == "AES256" and not self._spec.endpoint)
        return plain and "x-goog-hash" not in reply.headers and bool(_MD5.fullmatch(etag))

    async def _fetch(self, piece: Piece) -> Reply:
        key, etag = self._spec.prefix + piece.entry.key, etag_of(piece.entry)
        url = f"{self._url}/{quote(key)}"
        headers = range_header(piece) | ({"If-Match": f'"{etag}"'} if etag else {})
        # Asking for gzip stops GCS from unpacking an object that is stored that way.
        reply = await self._get(url, headers | {"Accept-Encoding": "gzip"}, piece.length)
        if "Content-Encoding" in reply.headers and len(reply.body) != piece.length:
            # A proxy took that as leave to compress.
            reply = await self._get(url, headers | {"Accept-Encoding": "identity"}, piece.length)
        if reply.status not in (200, 206):
            raise refusal(reply, self._spec, key)
        if not _is_as_listed(reply, piece.entry):
            raise changed(key)
        check_range(reply, piece)
        return reply

    async def _get(
        self, url: str, headers: Mapping[str, str], limit: int, amz: Mapping[str, str] | None = None
    ) -> Reply:
        def signed() -> dict[str, str]:
            request = AWSRequest("GET", url, headers={**self._signed, **(amz or {})})
            if self._signer:
                self._signer.add_auth(request)
            return {**headers, **dict(request.headers.items())}

        return await self._web.get(url, signed, limit, self._patient)


def _bucket_url(spec: BucketSource) -> str:
    endpoint = spec.endpoint or f"https://s3.{spec.region}.amazonaws.com"
    # A dot in the name would not match AWS's wildcard certificate, nor a capital its DNS.
    if spec.virtual_host or not (spec.endpoint or re.search("[._A-Z]", spec.bucket)):
        return endpoint.replace("://", f"://{spec.bucket}.")
    return f"{endpoint}/{spec.bucket}"


def _is_as_listed(reply: Reply, entry: Entry) -> bool:
    if etag := etag_of(entry):
        return reply.headers.get("ETag", etag).removeprefix("W/").strip('"') == etag
    written = reply.headers.get("Last-Modified")
    return not written or parsedate_to_datetime(written).timestamp() == modified_ms(entry) // 1000
