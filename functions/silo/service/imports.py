"""Starting an import, and opening a version's source."""

from pydantic import BaseModel, Field, SecretStr

from silo.aws.cloud import Cloud
from silo.model.datasets import DatasetInfo, Version
from silo.model.errors import Invalid, Unavailable
from silo.model.messages import Plan
from silo.model.names import checked_name, default_name
from silo.model.sources import BucketSource, Keys, ListedSource
from silo.service import datasets, versions
from silo.service.access import Actor
from silo.service.events import left_to_sweep
from silo.sources.address import split_bucket, split_endpoint
from silo.sources.base import Source
from silo.sources.bucket import Bucket
from silo.sources.web import shared_web


class Credentials(BaseModel, extra="forbid"):
    access_key_id: str = Field("", max_length=256, description="Empty for a public bucket.")
    secret_access_key: SecretStr = SecretStr("")
    session_token: SecretStr = SecretStr("")
    hub_token: SecretStr = SecretStr("")


class BucketImport(Credentials):
    name: str | None = None
    bucket: str = Field(max_length=1300, description="A name, or s3://BUCKET[/PREFIX].")
    prefix: str = Field("", max_length=1024)
    endpoint: str = Field("", max_length=300, description="Empty for AWS.")
    region: str = ""
    include: list[str] = Field([], max_length=100)
    exclude: list[str] = Field([], max_length=100)
    replace_source: bool = False


def import_bucket(actor: Actor, request: BucketImport) -> DatasetInfo:
    bucket, prefix = split_bucket(request.bucket, request.prefix)
    endpoint, region = split_endpoint(request.endpoint, request.region)
    spec = BucketSource(
        endpoint=endpoint,
        region=region,
        bucket=bucket,
        prefix=prefix,
        include=tuple(request.include),
        exclude=tuple(request.exclude),
    )
    name = checked_name((request.name or "").strip() or default_name(f"{bucket}/{prefix}"))
    keys = _keys(request)
    try:
        Bucket(spec, keys, shared_web(actor.cloud.settings.local), patient=False).check()
    except Unavailable as error:
        raise Invalid(f"{error} Check the endpoint.", field="endpoint") from error
    dataset, version = versions.begin(
        actor,
        name,
        spec,
        keys if keys.access_key_id else None,
        replace_source=request.replace_source,
    )
    with left_to_sweep():
        actor.cloud.queues.send(Plan(version.id))
    return datasets.describe(actor.org.id, dataset, version)


def fresh_keys(actor: Actor, version: Version, given: Credentials) -> Keys | None:
    """Tries `given` on the version's source. None if that needs no keys."""
    if not isinstance(version.source, BucketSource):
        return None
    keys = _keys(given)
    Bucket(version.source, keys, shared_web(actor.cloud.settings.local), patient=False).check()
    return keys if keys.access_key_id else None


def open_source(cloud: Cloud, version: Version) -> Source:
    keys = cloud.vault.unlock(version.keys, version.id) if version.keys else Keys()
    return Bucket(listed(version), keys, shared_web(cloud.settings.local))


def listed(version: Version) -> ListedSource:
    assert isinstance(version.source, ListedSource), "other sources have workers of their own"
    return version.source


def _keys(request: Credentials) -> Keys:
    given = {
        "access_key_id": request.access_key_id.strip(),
        "secret_access_key": request.secret_access_key.get_secret_value().strip(),
        "session_token": request.session_token.get_secret_value().strip(),
    }
    for field, value in given.items():
        if not (value.isascii() and value.isprintable()):
            raise Invalid("A key holds a character that none has. Paste it again.", field=field)
        if not value and field != "session_token" and any(given.values()):
            raise Invalid("Give both the access key id and its secret.", field=field)
    return Keys(**{field: value for field, value in given.items() if value})
