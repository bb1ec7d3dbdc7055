"""When a source tells one worker to wait, every worker on that version does."""

from collections.abc import Iterator
from contextlib import contextmanager

from silo.aws.cloud import Cloud
from silo.aws.writes import Replace, Update
from silo.model.base import HOUR, now
from silo.model.datasets import Version
from silo.model.errors import Invalid, Unavailable
from silo.model.sources import HubSource, Pause
from silo.service.ingest import versions

GIVE_UP = 2 * HOUR


@contextmanager
def shared(cloud: Cloud, version: Version) -> Iterator[None]:
    limited = isinstance(version.source, HubSource)
    if limited and (pause := cloud.table.get(Pause, version=version.id)):
        raise Unavailable("The source's rate limit holds.", wait=(pause.expires or 0) - now())
    try:
        yield
    except Unavailable as error:
        if error.wait is None:
            raise
        until = now() + error.wait
        if until - version.progressed_at > GIVE_UP:
            raise Invalid(f"{error} Run `silo dataset retry` later.") from error
        cloud.table.write(
            Replace(Pause(version=version.id, expires=until)),
            # This keeps the sweep from sending again what is only waiting.
            Update(version, set={"due": until + 2 * versions.STALL}, when=versions.RUNNING),
        )
        raise
