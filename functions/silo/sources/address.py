"""A bucket's address, from what people type."""

import re
from urllib.parse import urlsplit

from silo.model.errors import Invalid

_AWS = re.compile(r"s3(?:[.-]([a-z]{2}(?:-[a-z]+)+-\d))?\.amazonaws\.com")


def split_bucket(bucket: str, prefix: str) -> tuple[str, str]:
    name, _, inner = re.sub(r"(?i)^s3://", "", bucket.strip()).partition("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}", name):
        raise Invalid(f"{name!r} is not a bucket's name. Check it.", field="bucket")
    folder = "/".join(filter(None, [inner.strip("/"), prefix.strip().strip("/")]))
    return name, folder and folder + "/"


def split_endpoint(endpoint: str, region: str) -> tuple[str | None, str]:
    """The endpoint, None for AWS, and the region."""
    endpoint, region = endpoint.strip(), region.strip().lower()
    if not re.fullmatch(r"[a-z0-9-]{0,63}", region):
        raise Invalid(f"{region!r} is not a region. One looks like us-east-1.", field="region")
    if not endpoint:
        return None, region or "us-east-1"
    url = endpoint.lower() if "://" in endpoint else f"https://{endpoint.lower()}"
    if not re.fullmatch(r"https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?/*", url):
        raise Invalid(
            "An endpoint is a host, such as s3.amazonaws.com or https://minio.example.com:9000.",
            field="endpoint",
        )
    parts = urlsplit(url)
    if aws := _AWS.fullmatch(parts.netloc):
        return None, region or aws[1] or "us-east-1"
    # The port is left out where it is the default, as it is from the signed Host header.
    host = parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}", region or "us-east-1"
