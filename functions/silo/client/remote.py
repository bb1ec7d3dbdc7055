"""Reads a stored version through signed URLs, which renew themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import urllib3

from silo.client.api import Api
from silo.client.pools import pool_for
from silo.model.datasets import ManifestLinks
from silo.model.errors import Conflict, Damaged, Unavailable
from silo.store.chunks import place
from silo.store.flow import batched
from silo.store.manifest import MAX_SHARD_BYTES
from silo.store.reader import Span, Stream
from silo.store.retry import retried

SPANS_PER_CALL = 500
GAP_BYTES = 128 << 10
ADVICE = " Run `silo dataset verify`."


class RemoteVersion:
    """Serves as the `Packs` of a reader, and its `get` as the `Get` of a manifest."""

    def __init__(self, api: Api, version_id: str) -> None:
        self._api, self._path = api, f"/versions/{version_id}"
        self._manifest = self._link_manifest()
        self._urls: dict[tuple[str, int, int], str] = {}

    @property
    def gap(self) -> int:
        return 0 if self._manifest.exact else GAP_BYTES

    def get(self, name: str) -> bytes:
        return retried(lambda: self._get(name))

    def expect(self, spans: Sequence[Span]) -> None:
        for batch in batched(spans, SPANS_PER_CALL):
            self._urls.update(zip(map(_range, batch), self._link(batch), strict=True))

    @contextmanager
    def open(self, span: Span) -> Iterator[Stream]:
        # A URL is used once, so a retry after its expiry gets a fresh one.
        url = self._urls.pop(_range(span), None) or self._link([span])[0]
        with _download(url, {"Range": f"bytes={span.start}-{span.end - 1}"}, 206) as reply:
            if int(reply.headers.get("Content-Length", span.end)) < span.end - span.start:
                raise Damaged(f"pack {span.pack} is cut short.{ADVICE}")
            yield reply

    def _get(self, name: str) -> bytes:
        if name not in self._manifest.urls:
            raise Conflict("The version was mended while it was being read. Try again.")
        try:
            with _download(self._manifest.urls[name], {}, 200) as reply:
                return reply.read(MAX_SHARD_BYTES)
        except Unavailable:
            self._manifest = self._link_manifest()  # The URL may have expired.
            raise

    def _link_manifest(self) -> ManifestLinks:
        return self._api.call("GET", f"{self._path}/manifest", ManifestLinks)

    def _link(self, spans: Sequence[Span]) -> list[str]:
        wanted = [
            {"pack": s.pack, "start": s.start, "end": s.end}
            | {"first": min(map(place, s.chunks)), "last": max(map(place, s.chunks))}
            for s in spans
        ]
        return self._api.call("POST", f"{self._path}/links", list[str], {"spans": wanted})


def _range(span: Span) -> tuple[str, int, int]:
    return span.pack, span.start, span.end


@contextmanager
def _download(url: str, headers: dict[str, str], status: int) -> Iterator[urllib3.BaseHTTPResponse]:
    # Messages name the host alone, since the rest of the URL is a credential.
    host = urllib3.util.parse_url(url).netloc
    try:
        reply = pool_for(url).request(
            "GET", url, headers=headers, preload_content=False, decode_content=False
        )
        with reply:
            if reply.status in (404, 416):
                raise Damaged(f"the silo has lost an object.{ADVICE}")
            if reply.status != status:
                raise Unavailable(f"the silo at {host} answered {reply.status}.")
            yield reply
    except urllib3.exceptions.HTTPError as error:
        raise Unavailable(f"the connection to {host} failed ({type(error).__name__}).") from error
