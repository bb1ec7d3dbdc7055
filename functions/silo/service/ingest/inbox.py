"""The inbox: a pipeline copies files into a dataset's folder, then a marker, and gets a version."""

import re
import time

from pydantic import BaseModel

from silo.aws.cloud import Cloud
from silo.aws.roles import SECONDS
from silo.aws.writes import Create, Update
from silo.model.accounts import Token, User
from silo.model.base import DAY, moment, now
from silo.model.datasets import Dataset, Version
from silo.model.errors import Conflict, Invalid, NotFound, Unavailable
from silo.model.names import checked_name
from silo.model.sources import MARKER, Inbox, InboxKeys, InboxSource, Ready
from silo.service.accounts.access import Actor, Caller, act_in, find_id
from silo.service.events import commit, event
from silo.service.ingest import imports, origins
from silo.sources.pages import modified_ms

BUSY_SECONDS = 15
TICK_MS = 1200
"""S3 tells time in seconds. Once a marker is older than that, the next has a later time."""
_WRITES = ("PutObject", "DeleteObject", "AbortMultipartUpload", "ListMultipartUploadParts")


class Opening(BaseModel, extra="forbid"):
    name: str
    replace_source: bool = False


def open_inbox(actor: Actor, request: Opening) -> InboxKeys:
    cloud, org, name = actor.cloud, actor.org.id, checked_name(request.name)
    # Such a name reads the same in a URL, in an event and in a policy.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise Invalid(
            "An inbox's name holds only letters, digits, '.', '_' and '-'. Choose another.",
            field="name",
        )
    if not request.replace_source:
        _check_source(cloud, org, name)
    user, token, replacing = actor.user.id, actor.token.id, request.replace_source
    inbox = Inbox(org=org, name=name, user=user, token=token, replace_source=replacing)
    opened = event("Inbox Opened", org, actor.user.email, name=name)
    if not commit(cloud, opened, Create(inbox)):
        changes = {"user": user, "token": token, "replace_source": replacing}
        commit(cloud, opened, Update(inbox, set=changes))
    spec = origins.inbox_bucket(cloud, f"{org}/{name}/")
    keys = origins.inbox_keys(cloud, org, spec.prefix, *(f"s3:{each}" for each in _WRITES))
    return InboxKeys(
        url=f"s3://{spec.bucket}/{spec.prefix}",
        endpoint=spec.endpoint,
        region=spec.region,
        access_key_id=keys.access_key_id or "",
        secret_access_key=keys.secret_access_key or "",
        session_token=keys.session_token or "",
        expires_at=moment(now() + SECONDS),
    )


def receive(cloud: Cloud, message: Ready) -> None:
    """Goes by the marker that is there now, so the number and order of events do not matter."""
    inbox = _inbox_of(cloud, message)
    if inbox is None:
        return
    prefix = message.key.removesuffix(MARKER)
    marked_ms = _marked_ms(cloud, inbox.org, prefix)
    if marked_ms <= inbox.marked_ms:
        return
    actor = _opener(cloud, inbox)
    if not inbox.replace_source:
        _check_source(cloud, inbox.org, inbox.name)
    spec = InboxSource(prefix=prefix, marked_ms=marked_ms)
    try:
        imports.start(actor, inbox.name, spec, None, inbox.replace_source)
    except Conflict as error:
        if now() - marked_ms // 1000 > DAY:
            raise
        raise Unavailable(str(error), wait=BUSY_SECONDS) from error
    cloud.table.write(Update(inbox, set={"marked_ms": marked_ms}))


def refuse(cloud: Cloud, message: Ready, reason: str) -> None:
    """No version was begun that could carry the reason, so an event does."""
    if inbox := _inbox_of(cloud, message):
        commit(cloud, event("Delivery Refused", inbox.org, name=inbox.name, error=reason))


def _inbox_of(cloud: Cloud, message: Ready) -> Inbox | None:
    """None for a marker deeper in the folder, which is a file like any other."""
    org, _, name = message.key.removesuffix(f"/{MARKER}").partition("/")
    return cloud.table.get(Inbox, org=org, name=name)


def _marked_ms(cloud: Cloud, org: str, prefix: str) -> int:
    bucket = origins.open_inbox(cloud, org, prefix, only=MARKER)

    def read() -> int:
        return max(map(modified_ms, bucket.list(None).runs[0]), default=0)

    marked_ms = read()
    while (young_ms := marked_ms + TICK_MS - time.time() * 1000) > 0:
        time.sleep(young_ms / 1000)
        marked_ms = read()
    return marked_ms


def _opener(cloud: Cloud, inbox: Inbox) -> Actor:
    user = cloud.table.get(User, id=inbox.user)
    token = cloud.table.get(Token, user=inbox.user, id=inbox.token)
    if not (user and token):
        raise NotFound("The token that opened this inbox is revoked. Run `silo dataset inbox`.")
    return act_in(Caller(cloud, user, token), inbox.org)


def _check_source(cloud: Cloud, org: str, name: str) -> None:
    dataset = cloud.table.get(Dataset, id=find_id(cloud, org, "dataset", name) or "")
    base = dataset and cloud.table.get(Version, id=dataset.stored or "")
    if base and not isinstance(base.source, InboxSource):
        raise Conflict(
            f"{name!r} comes from {base.source.location}. Choose another name, or pass "
            "--replace-source to make its next version come from the inbox.",
            field="name",
        )
