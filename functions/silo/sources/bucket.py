"""A folder in any S3-compatible bucket."""

from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from silo.model.errors import Invalid, Unavailable
from silo.model.sources import BucketSource, Keys
from silo.sources.base import Listing
from silo.sources.refusals import refusal
from silo.sources.web import Reply, Web
from silo.store.parts import Entry, Piece

PAGES_PER_LISTING = 4
MAX_PAGE_BYTES = 16 << 20


class Bucket:
    def __init__(self, spec: BucketSource, keys: Keys, web: Web, patient: bool = True) -> None:
        self._spec, self._web, self._patient = spec, web, patient
        self._url = _bucket_url(spec)
        # Without keys, requests go unsigned. Nothing here can reach for the Lambda's own.
        self._signer = None
        if keys.access_key_id and keys.secret_access_key:
            credentials = Credentials(
                keys.access_key_id, keys.secret_access_key, keys.session_token
            )
            self._signer = S3SigV4Auth(credentials, "s3", spec.region)

    def check(self) -> None:
        """Finds the common mistakes at once: the keys, the bucket, and an empty folder."""
        entries, more = self._web.run(self._page(None, 100))
        files = [entry for entry in entries if entry.key and not entry.key.endswith("/")]
        if not files and not more:
            raise Invalid(
                f"There are no files in {self._spec.location}. Check the bucket and the prefix.",
                field="prefix" if self._spec.prefix else "bucket",
            )
        probes = [Piece(entry, 0, 1) for entry in files if entry.size]
        if probes and not (self._spec.include or self._spec.exclude):
            self._web.run(self._fetch(probes[0]))

    def list(self, cursor: str | None) -> Listing:
        run: list[Entry] = []
        for _ in range(PAGES_PER_LISTING):
            entries, cursor = self._web.run(self._page(cursor, 1000))
            run += entries
            if cursor is None:
                break
        return Listing([run], cursor)

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        return self._web.in_order(pieces, lambda piece: piece.length, self._fetch)

    async def _page(self, token: str | None, count: int) -> tuple[tuple[Entry, ...], str | None]:
        query = {"encoding-type": "url", "list-type": 2, "max-keys": count}
        query |= {"prefix": self._spec.prefix} | ({"continuation-token": token} if token else {})
        url = f"{self._url}/?{urlencode(query, quote_via=quote)}"
        reply = await self._get(url, {"Accept-Encoding": "identity"}, MAX_PAGE_BYTES)
        if reply.status != 200:
            raise refusal(reply, self._spec)
        try:
            return self._parse(reply.body)
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            raise Invalid(
                f"{self._url} did not answer as an S3 bucket does ({error}). Check the endpoint.",
                field="endpoint",
            ) from error

    def _parse(self, body: bytes) -> tuple[tuple[Entry, ...], str | None]:
        root = ElementTree.fromstring(body)
        top = _fields(root)
        entries = []
        for item in map(_fields, root.iterfind("{*}Contents")):
            key = item["Key"]
            if top.get("EncodingType") == "url":
                key = unquote_plus(key, errors="strict")
            if not key.startswith(self._spec.prefix):
                raise ValueError(f"it listed {key!r}, outside the prefix")
            # Some stores give many objects one ETag, so the time is part of the stamp.
            stamp = item.get("ETag", "").strip('"') + " " + item["LastModified"]
            entries.append(Entry(key[len(self._spec.prefix) :], int(item["Size"]), stamp))
        more = top["IsTruncated"] == "true"
        return tuple(entries), top["NextContinuationToken"] if more else None

    async def _fetch(self, piece: Piece) -> bytes:
        entry, key = piece.entry, self._spec.prefix + piece.entry.key
        etag = entry.stamp.rpartition(" ")[0]
        # Asking for gzip stops GCS from unpacking an object that is stored that way.
        headers = {"Accept-Encoding": "gzip"} | ({"If-Match": f'"{etag}"'} if etag else {})
        span = f"{piece.offset}-{piece.offset + piece.length - 1}"
        if piece.length < entry.size:
            headers["Range"] = f"bytes={span}"
        reply = await self._get(f"{self._url}/{quote(key)}", headers, piece.length)
        if reply.status not in (200, 206, 412):
            raise refusal(reply, self._spec, key)
        if reply.status == 412 or (etag and reply.headers.get("ETag", etag).strip('"') != etag):
            raise Invalid(f"The source changed during the import: {key!r}. Import it again.")
        if (
            "Range" in headers
            and reply.headers.get("Content-Range") != f"bytes {span}/{entry.size}"
        ):
            raise Invalid(f"The store ignored a Range request for {key!r}, so it cannot be read.")
        if len(reply.body) != piece.length:
            raise Unavailable(f"The store sent the wrong number of bytes for {key!r}.")
        return reply.body

    async def _get(self, url: str, headers: Mapping[str, str], limit: int) -> Reply:
        def signed() -> dict[str, str]:
            request = AWSRequest("GET", url)
            if self._signer:
                self._signer.add_auth(request)
            return {**headers, **dict(request.headers.items())}

        return await self._web.get(url, signed, limit, self._patient)


def _bucket_url(spec: BucketSource) -> str:
    if spec.endpoint:
        return f"{spec.endpoint}/{spec.bucket}"
    host = f"s3.{spec.region}.amazonaws.com"
    # A dot in the name would not match the wildcard certificate.
    return (
        f"https://{host}/{spec.bucket}" if "." in spec.bucket else f"https://{spec.bucket}.{host}"
    )


def _fields(element: ElementTree.Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}
