"""Turns a store's refusal into a cause and a next step."""

import re

from silo.model.errors import Invalid
from silo.model.sources import BucketSource
from silo.sources.web import Reply

_BY_CODE = {
    "InvalidAccessKeyId": (
        "access_key_id",
        "The store does not know this access key id. Check it.",
    ),
    "SignatureDoesNotMatch": (
        "secret_access_key",
        "The secret access key does not match the access key id. Check both.",
    ),
    "ExpiredToken": ("session_token", "The source's keys have expired. Give fresh ones."),
    "NoSuchBucket": ("bucket", "There is no bucket {bucket!r}. Check its name and the endpoint."),
    "NoSuchKey": (None, "The source changed during the import: {key!r} is gone. Import it again."),
    "InvalidObjectState": (
        None,
        "{key!r} is archived. Restore it, or leave it out with --exclude.",
    ),
}


def refusal(reply: Reply, spec: BucketSource, key: str | None = None) -> Invalid:
    """`key` is the object that was asked for, or None for a listing."""
    # Only the code is kept: the rest of the body can repeat the signed request.
    found = re.search(rb"<Code>(\w{1,64})</Code>", reply.body)
    code = found[1].decode() if found else f"HTTP {reply.status}"
    region = reply.headers.get("x-amz-bucket-region")
    if region and region != spec.region:
        return Invalid(f"The bucket is in {region!r}, not {spec.region!r}.", field="region")
    if code in _BY_CODE:
        field, message = _BY_CODE[code]
        return Invalid(message.format(bucket=spec.bucket, key=key), field=field)
    action = f"s3:GetObject on {key!r}" if key else f"s3:ListBucket on {spec.location}"
    if reply.status in (401, 403):
        return Invalid(
            f"The store denied {action}. Give keys that allow it.", field="access_key_id"
        )
    return Invalid(f"The store answered {code} to {action}. Check the endpoint.", field="endpoint")
