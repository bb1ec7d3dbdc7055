"""Turns a store's refusal into a cause and a next step."""

import re

from silo.model.errors import Invalid, SiloError, Unavailable
from silo.model.sources import BucketSource
from silo.sources.base import Reply

RESTORE = (
    "Restore with `aws s3api restore-object` and import again once that is done, or use --exclude."
)
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired"}
_BY_CODE = {
    "InvalidAccessKeyId": (
        "access_key_id",
        "The store does not know this access key id. Check it and the endpoint. "
        "Temporary keys need their session token too.",
    ),
    "SignatureDoesNotMatch": (
        "secret_access_key",
        "The secret access key does not match the access key id. Check both.",
    ),
    "InvalidToken": ("session_token", "The session token does not go with these keys. Check it."),
    "NoSuchBucket": ("bucket", "There is no bucket {bucket!r}. Check its name and the endpoint."),
}


class Archived(Invalid):
    """The object must be restored before it can be read."""


def changed(key: str, how: str = "was replaced") -> Invalid:
    return Invalid(f"The source changed during the import: {key!r} {how}. Import it again.")


def refusal(reply: Reply, spec: BucketSource, key: str | None = None) -> SiloError:
    """`key` is the object that was asked for, or None for a listing."""
    code = code_of(reply)
    if key and (reply.status in (412, 416) or code in ("NoSuchKey", "HTTP 404")):
        return changed(key, "is gone" if reply.status == 404 else "was replaced")
    if key and code == "InvalidObjectState":
        return Archived(f"{key!r} is archived. {RESTORE}")
    if code in _EXPIRED:
        if spec.role_arn:  # The next try assumes it afresh.
            return Unavailable(f"The session of {spec.role_arn} expired.")
        return Invalid(
            "The source's keys have expired. Give fresh ones: `silo dataset retry` takes them, "
            "and keeps what was copied.",
            field="session_token",
        )
    if code == "RequestTimeout":
        return Unavailable("The store timed out.")
    if code in _BY_CODE:
        field, message = _BY_CODE[code]
        return Invalid(message.format(bucket=spec.bucket), field=field)
    action = f"s3:GetObject on {key!r}" if key else f"s3:ListBucket on {spec.location}"
    if reply.status in (401, 403):
        return _denied(reply, spec, action)
    return Invalid(f"The store answered {code} to {action}. Check the endpoint.", field="endpoint")


def code_of(reply: Reply) -> str:
    # Only the code is kept: the rest of the body can repeat the signed request.
    found = re.search(rb"<Code>(\w{1,64})</Code>", reply.body)
    return found[1].decode() if found else f"HTTP {reply.status}"


def _denied(reply: Reply, spec: BucketSource, action: str) -> Invalid:
    if b"kms:Decrypt" in reply.body:
        action = f"kms:Decrypt for {action}"
    remedy = "Give keys that allow it, with --access-key-id or --aws-profile."
    if spec.role_arn:
        remedy = f"Allow it to {spec.role_arn}."
    if not spec.requester_pays:
        remedy += " If the bucket is requester-pays, accept its charges with --requester-pays."
    field = "role_arn" if spec.role_arn else "access_key_id"
    return Invalid(f"The store denied {action}. {remedy}", field=field)
