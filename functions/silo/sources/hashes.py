"""The hashes that the Hub publishes, which are its files' stamps."""

import hashlib

from silo.store.parts import Entry


class PublishedHash:
    """A stamp is `sha256:` and the hash of the bytes, or `git:` and the id of the blob."""

    def __init__(self, entry: Entry) -> None:
        kind, _, self._expected = entry.stamp.partition(":")
        self._hash = hashlib.sha256()
        if kind == "git":
            self._hash = hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)

    def update(self, data: bytes) -> None:
        self._hash.update(data)

    def holds(self) -> bool:
        return self._hash.hexdigest() == self._expected


def mismatch(entry: Entry) -> str:
    return f"The bytes of {entry.key!r} do not match the hash that the Hub publishes."
