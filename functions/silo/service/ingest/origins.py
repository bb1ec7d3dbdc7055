"""Opens a version's source, with whatever keys that takes."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from silo.aws.bucket import Folder
from silo.aws.cloud import Cloud
from silo.aws.roles import folder_policy
from silo.model.datasets import Version
from silo.model.sources import BucketSource, HubSource, InboxSource, Keys, ListedSource
from silo.service.ingest import roles
from silo.sources.base import Source
from silo.sources.bucket import Bucket
from silo.sources.hub import Hub
from silo.sources.inbox import Delivery
from silo.store.manifest import Manifest
from silo.store.parts import Entry
from silo.store.paths import path_for

if TYPE_CHECKING:
    from silo.sources.web import Web

# A worker's next part needs the same index, and often a shard that it has read.
_manifest_object = lru_cache(16)(Folder.get_by_hash)


def listed(version: Version) -> ListedSource:
    assert isinstance(version.source, ListedSource), "other sources have workers of their own"
    return version.source


def open_source(cloud: Cloud, version: Version) -> Source:
    spec = listed(version)
    if isinstance(spec, InboxSource):
        return Delivery(open_inbox(cloud, version.org, spec.prefix), spec.marked_ms)
    if isinstance(spec, HubSource):
        return open_hub(cloud, version, spec)
    keys = roles.keys_for(cloud, version.org, spec) if spec.role_arn else _keys(cloud, version)
    return Bucket(spec, keys, web(cloud))


def open_hub(cloud: Cloud, version: Version, spec: HubSource) -> Hub:
    return Hub(spec, _keys(cloud, version), web(cloud), cloud.settings.hub_endpoint)


def base_of(cloud: Cloud, version: Version) -> tuple[Manifest | None, bool]:
    """The version before, and whether its stamps hold: two stores may use one for other bytes."""
    base = cloud.table.get(Version, id=version.base or "")
    if base is None or base.manifest is None:
        return None, False
    manifest = Manifest(base.manifest, partial(_manifest_object, cloud.manifests(base.dataset)))
    return manifest, base.source.location == version.source.location


def held_already(cloud: Cloud, version: Version, entries: Sequence[Entry]) -> set[str]:
    """The keys of those that the version before has, unchanged."""
    base, stamps_hold = base_of(cloud, version)
    if not (base and stamps_hold):
        return set()
    held = base.at((path_for(entry.key), 0) for entry in entries).values()
    listed = {Entry(chunk.key or chunk.path, chunk.size, chunk.stamp) for chunk in held}
    return {entry.key for entry in entries if entry in listed}


def inbox_bucket(cloud: Cloud, prefix: str) -> BucketSource:
    endpoint = cloud.session.client("s3").meta.endpoint_url if cloud.settings.local else None
    return BucketSource(
        endpoint=endpoint,
        region=cloud.session.region_name,
        bucket=cloud.settings.inbox_bucket,
        prefix=prefix,
    )


def inbox_keys(cloud: Cloud, org: str, prefix: str, *actions: str) -> Keys:
    policy = folder_policy(cloud.settings.inbox_bucket, prefix, ["s3:GetObject", *actions])
    return roles.own_keys(cloud, cloud.settings.inbox_role, org, policy)


def open_inbox(cloud: Cloud, org: str, prefix: str, only: str = "") -> Bucket:
    spec = replace(inbox_bucket(cloud, prefix), only=only)
    return Bucket(spec, inbox_keys(cloud, org, prefix), web(cloud))


def web(cloud: Cloud) -> "Web":
    # Importing aiohttp would slow the cold start of every API call, and few of them need it.
    from silo.sources.web import shared_web

    return shared_web(cloud.settings.local)


def _keys(cloud: Cloud, version: Version) -> Keys:
    return cloud.vault.unlock(version.keys, version.id) if version.keys else Keys()
