"""Lists a source and cuts it into parts, which are copied while the listing goes on."""

import time

from silo.aws.cloud import Cloud
from silo.model.errors import Invalid
from silo.model.globs import selector
from silo.model.messages import Plan
from silo.service import versions
from silo.service.imports import listed, open_source
from silo.store.parts import cut_into_parts
from silo.store.paths import path_for

TURN_SECONDS = 30
"""A planner then queues itself again, which lets other imports in and keeps far from a timeout."""
MAX_PAGES = 50_000


def plan(cloud: Cloud, message: Plan) -> None:
    version = versions.in_progress(cloud, message.version)
    if version is None or version.planned:
        return
    source = open_source(cloud, version)
    selected = selector(listed(version).include, listed(version).exclude)
    turn_ends = time.monotonic() + TURN_SECONDS
    while version and not version.planned:
        if version.pages >= MAX_PAGES:
            raise Invalid("The source's listing does not end. Give a narrower prefix.")
        listing = source.list(version.cursor)
        runs = [[e for e in run if e.key.strip("/") and selected(e.key)] for run in listing.runs]
        entries = [entry for run in runs for entry in run]
        for entry in entries:
            path_for(entry.key)  # An impossible name fails the import before its bytes are read.
        files = [entry for entry in entries if not entry.key.endswith("/")]
        bytes = sum(entry.size for entry in files)
        versions.check_size(version, version.files + len(files), version.bytes + bytes)
        version = versions.add_page(
            cloud,
            version,
            [part for run in runs for part in cut_into_parts(run)],
            files=len(files),
            bytes=bytes,
            cursor=listing.cursor,
            notes=[
                f"The folder marker {entry.key!r} has a body, which was left out."
                for entry in entries
                if entry.size and entry.key.endswith("/")
            ],
        )
        if version and not version.planned and time.monotonic() >= turn_ends:
            cloud.queues.send(message)
            return
