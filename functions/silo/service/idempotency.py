"""Answers a repeated request with the first one's reply, so that nothing happens twice."""

import os
from collections.abc import Callable

from blake3 import blake3

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Delete, Update
from silo.model.base import DAY, Record, now
from silo.model.errors import Invalid, Unavailable
from silo.service.events import logger

KEPT = DAY
LEASE = 35
"""Longer than the API's function may run."""


class Attempt(Record, kw_only=True, frozen=True):
    KEY = ("attempt#{id}", "attempt")

    id: str
    request: str
    nonce: str
    reply: str | None = None
    """Encrypted, since it may hold a token or an invite. None while the request runs."""


class StillRunning(Unavailable):
    status = 409


def once(cloud: Cloud, secret: bytes, key: str, request: bytes, run: Callable[[], bytes]) -> bytes:
    """Neither the caller's `secret` nor `key` is stored, and reading a reply takes both."""
    own = blake3(key.encode() + b"\0" + secret, derive_key_context="silo idempotency").digest()
    attempt = Attempt(
        id=blake3(b"id", key=own).hexdigest(),
        request=blake3(b"request " + request, key=own).hexdigest(),
        nonce=os.urandom(16).hex(),
        expires=now() + LEASE,
    )
    if not cloud.table.write(Create(attempt)):
        first = cloud.table.get(Attempt, id=attempt.id)
        if first and first.request != attempt.request:
            raise Invalid(
                "This key was used for a different request. Send a new one.",
                field="Idempotency-Key",
            )
        if first is None or first.reply is None:
            raise StillRunning("The first request with this key is still running.", wait=1)
        return _cipher(own, first, bytes.fromhex(first.reply))
    ours = {"nonce": attempt.nonce}
    try:
        reply = run()
    except Exception:
        cloud.table.write(Delete(attempt, when=ours))
        raise
    kept = {"reply": _cipher(own, attempt, reply).hex(), "expires": now() + KEPT}
    try:
        cloud.table.write(Update(attempt, set=kept, when=ours))
    except Exception:  # The work is done: an error now would make the caller repeat it.
        logger.warning("A reply was not kept", exc_info=True)
    return reply


def _cipher(key: bytes, attempt: Attempt, data: bytes) -> bytes:
    """Encrypts or decrypts, with BLAKE3's keyed output as the stream."""
    stream = blake3(f"reply {attempt.nonce}".encode(), key=key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
