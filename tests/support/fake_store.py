"""An S3 source for what MinIO will not do: odd keys and bad behaviour."""

from contextlib import ExitStack
from copy import copy
from hashlib import md5
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from tests.support.web import serving


def error(status, code, headers=None):
    return status, headers or {}, f"<Error><Code>{code}</Code></Error>".encode()


class FakeStore(ExitStack):
    """Serves `objects` as the bucket `data`."""

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.classes = {}
        self.requests = []
        # Takes the request, the key (None for a listing) and the honest reply. Returns the reply.
        self.tamper = lambda request, key, reply: reply
        self.url = self.enter_context(serving(self._answer))

    def _answer(self, request):
        self.requests.append(request := copy(request))  # A connection reuses the original.
        url = urlsplit(request.path)
        bucket, _, key = unquote(url.path[1:]).partition("/")
        if request.headers["Host"].startswith("data."):
            bucket, key = "data", unquote(url.path[1:])
        if bucket != "data":
            return error(404, "NoSuchBucket")
        reply = self._get(key, request.headers) if key else self._list(dict(parse_qsl(url.query)))
        return self.tamper(request, key or None, reply)

    def _etag(self, key):
        return f'"{md5(self.objects[key]).hexdigest()}"'

    def _list(self, query):
        after = bytes.fromhex(query.get("continuation-token", "")).decode()
        after = after or query.get("start-after", "")
        keys = sorted(
            k for k in self.objects if k.startswith(query.get("prefix", "")) and k > after
        )
        page = keys[: int(query.get("max-keys", 1000))]
        contents = "".join(
            f"<Contents><Key>{quote_plus(key, safe='/')}</Key><Size>{len(self.objects[key])}</Size>"
            f"<ETag>{self._etag(key)}</ETag><LastModified>2026-01-01T00:00:00Z</LastModified>"
            f"<StorageClass>{self.classes.get(key, 'STANDARD')}</StorageClass></Contents>"
            for key in page
        )
        more = len(keys) > len(page)
        token = (
            f"<NextContinuationToken>{page[-1].encode().hex()}</NextContinuationToken>"
            if more
            else ""
        )
        body = (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<EncodingType>url</EncodingType><IsTruncated>{str(more).lower()}</IsTruncated>"
            f"{token}{contents}</ListBucketResult>"
        )
        return 200, {}, body.encode()

    def _get(self, key, headers):
        if key not in self.objects:
            return error(404, "NoSuchKey")
        if key in self.classes:
            return error(403, "InvalidObjectState")
        data, etag = self.objects[key], self._etag(key)
        if headers.get("If-Match", etag) != etag:
            return error(412, "PreconditionFailed")
        if "Range" not in headers:
            return 200, {"ETag": etag}, data
        start, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
        if start >= len(data):
            return error(416, "InvalidRange")
        described = {"ETag": etag, "Content-Range": f"bytes {start}-{last}/{len(data)}"}
        return 206, described, data[start : last + 1]
