"""Buckets and Hub repositories that hold small trees, and sometimes misbehave."""

import hashlib
import sys

from silo.model.errors import Invalid, Unavailable
from silo.model.sources import HubSource
from silo.service.ingest import imports, origins
from silo.sources.base import Listing
from silo.store.parts import Entry

SMALL = {
    "CHUNK_BYTES": 64,
    "READ_BYTES": 128,
    "PACK_BYTES": 128,
    "PART_BYTES": 256,
    "PART_FILES": 3,
}
"""At this scale a few hundred bytes make many chunks, packs, parts and pages."""
PAGE = 3
REFUSED = "The source refused."


def shrink(patch):
    for name, module in list(sys.modules.items()):
        for constant in SMALL.keys() & vars(module) if name.startswith("silo.") else ():
            patch.setattr(module, constant, SMALL[constant])


class Origins:
    """A source's `exclude` is the name of the tree that it holds, so each import has its own."""

    def __init__(self, deployment):
        self.trees, self._weather = {}, deployment.weather
        patch = deployment.patch
        patch.setattr(origins, "web", lambda cloud: None)
        patch.setattr(imports, "survey", lambda spec, opened: (spec, []))
        for module in (origins, imports):
            for kind in ("Bucket", "Hub"):
                patch.setattr(module, kind, self._open)

    def add(self, tree):
        self.trees[name := f"tree-{len(self.trees)}"] = tree
        return name

    def _open(self, spec, *how, **more):
        return _Source(spec, self.trees[spec.exclude[0]] if spec.exclude else {}, self._weather)


class _Source:
    def __init__(self, spec, tree, weather):
        self._spec, self._tree, self._weather = spec, tree, weather

    def pin(self):
        return self._spec

    def list(self, cursor, landmarks=()):
        self._ask()
        keys = [key for key in sorted(self._tree) if key > (cursor or "")]
        entries = [
            Entry(
                key, len(self._tree[key]), f"sha256:{hashlib.sha256(self._tree[key]).hexdigest()}"
            )
            for key in keys[:PAGE]
        ]
        return Listing([entries], keys[PAGE - 1] if keys[PAGE:] else None)

    def read(self, pieces):
        for piece in pieces:
            self._ask()
            data = self._tree[piece.entry.key][piece.offset :][: piece.length]
            # A reader checks a whole file itself. One that is split is the service's to check.
            split = isinstance(self._spec, HubSource) and piece.entry.size > SMALL["PART_BYTES"]
            wrong = split and self._weather.strikes("source corrupts")
            yield bytes(byte ^ 1 for byte in data) if wrong else data

    def _ask(self):
        self._weather.scheduler.sleep(0.05)
        if self._weather.strikes("source down"):
            limited = isinstance(self._spec, HubSource)
            raise Unavailable("The source is down.", wait=100 if limited else None)
        if self._weather.strikes("source refuses"):
            raise Invalid(REFUSED)
