"""A source's address, from what people type."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from silo.model.errors import Invalid
from silo.model.sources import HubSource

REGION = re.compile(r"[A-Za-z0-9_-]{1,63}")
_AWS = r"s3(?:\.dualstack)?(?:[.-](?P<region>[a-z]{2}(?:-[a-z]+)+-\d))?\.amazonaws\.com"
_AWS_HOST = re.compile(rf"(?:(?P<bucket>.+)\.)?{_AWS}")
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?/*")
_SCHEME = re.compile(r"(?i)^(?:s3[an]?://|gs://|arn:aws:s3:::)")
_HUB = re.compile(
    r"(?i:hf://|(?:https?://)?(?:www\.)?(?P<site>huggingface\.co|hf\.co)/)"
    r"(?:(?P<kind>dataset|model|space)s/)?+(?P<repo>\w[\w.-]*(?:/\w[\w.-]*)?)"
    r"(?:(?(site)/(?:tree|blob|resolve)/|@)(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?"
    r"(?:/(?P<path>.*))?",
    re.ASCII,
)


class Address(NamedTuple):
    endpoint: str | None
    """None is AWS."""
    region: str
    bucket: str
    prefix: str


def bucket_address(bucket: str, prefix: str, endpoint: str, region: str) -> Address:
    """`bucket` may be a name, an s3:// URL, an ARN, or a link from a browser."""
    bucket, endpoint, region = bucket.strip(), endpoint.strip(), region.strip().lower()
    if region and not REGION.fullmatch(region):
        raise Invalid(f"{region!r} is not a region. One looks like us-east-1.", field="region")
    if link := re.fullmatch(r"(?i)(https?://[^/?#]+)/?([^?#]*)\??([^#]*).*", bucket):
        host, bucket = _split_link(*link.groups())
        endpoint = endpoint or host
    elif bucket.lower().startswith("gs://"):
        endpoint = endpoint or "storage.googleapis.com"
    name, _, inner = _SCHEME.sub("", bucket).lstrip("/").partition("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}", name):
        raise Invalid(f"{name!r} is not a bucket's name. Check it.", field="bucket")
    if name.endswith("--x-s3"):
        raise Invalid("Directory buckets cannot be read. Copy it to another.", field="bucket")
    folder = "/".join(filter(None, [inner.strip("/"), prefix.strip().strip("/")]))
    folder = f"/{folder}".removesuffix("/*")[1:]
    url, implied = _split_endpoint(endpoint)
    return Address(url, region or implied or "us-east-1", name, folder and folder + "/")


def hub_address(url: str) -> HubSource:
    url = url.strip()
    in_browser = not url.lower().startswith("hf://")
    found = _HUB.fullmatch(re.split("[?#]", url)[0] if in_browser else url)
    if not found or found["kind"] == "space":
        raise Invalid(
            f"{url!r} is not a dataset or a model on the Hub. Give hf://datasets/OWNER/NAME or "
            "hf://OWNER/MODEL, with an optional @REVISION.",
            field="url",
        )
    path = (unquote(found["path"] or "") if in_browser else found["path"] or "").strip("/")
    return HubSource(
        repo_type="dataset" if found["kind"] == "dataset" else "model",
        repo=found["repo"],
        revision=unquote(found["revision"] or "main"),
        prefix=path and path + "/",
    )


def _split_link(origin: str, path: str, query: str) -> tuple[str, str]:
    """The endpoint, and BUCKET/PREFIX."""
    host, path = origin.lower().partition("://")[2], unquote(path)
    if host.endswith("console.aws.amazon.com"):
        prefix = parse_qs(query).get("prefix", [""])[0]
        return "", f"{path.rstrip('/').rpartition('/')[2]}/{prefix}"
    aws = _AWS_HOST.fullmatch(host)
    return origin, f"{aws['bucket']}/{path}" if aws and aws["bucket"] else path


def _split_endpoint(endpoint: str) -> tuple[str | None, str | None]:
    """The endpoint, None for AWS, and the region that it implies."""
    if not endpoint:
        return None, None
    url = endpoint.lower()
    if "://" not in url:
        url = f"http://{url}" if _LOOPBACK.fullmatch(url) else f"https://{url}"
    found = re.fullmatch(r"https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/*", url)
    try:
        parts = urlsplit(url)
        if not found or parts.port == 0:
            raise ValueError(url)
    except ValueError:
        raise Invalid(
            "An endpoint is a host with no path, such as s3.amazonaws.com or "
            "https://minio.example.com:9000.",
            field="endpoint",
        ) from None
    # The port is left out where it is the default, as it is from the signed Host header.
    host = parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
    if aws := _AWS_HOST.fullmatch(host):
        return None, aws["region"]
    return f"{parts.scheme}://{host}", None
