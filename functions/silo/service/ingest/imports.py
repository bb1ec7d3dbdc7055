"""Starting an import. The request itself tries the source, so common mistakes come back at once."""

from collections.abc import Sequence
from typing import Annotated

from msgspec.structs import replace
from pydantic import BaseModel, Field, SecretStr

from silo.model.datasets import DatasetInfo, Version
from silo.model.errors import Invalid, Unavailable
from silo.model.messages import Plan
from silo.model.names import checked_name, default_name
from silo.model.sources import BucketSource, HubSource, Keys, ListedSource
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.events import left_to_sweep
from silo.service.ingest import origins, roles, versions
from silo.sources.address import bucket_address, hub_address
from silo.sources.bucket import Bucket
from silo.sources.hub import Hub
from silo.sources.survey import survey

Globs = Annotated[list[Annotated[str, Field(max_length=1024)]], Field(max_length=100)]


class Credentials(BaseModel, extra="forbid"):
    access_key_id: str = Field("", max_length=256, description="Empty for a public bucket.")
    secret_access_key: SecretStr = SecretStr("")
    session_token: SecretStr = SecretStr("")
    hub_token: SecretStr = Field(SecretStr(""), description="For the Hugging Face Hub.")


class _Import(Credentials):
    name: str | None = None
    include: Globs = []
    exclude: Globs = []
    replace_source: bool = False


class BucketImport(_Import):
    bucket: str = Field(max_length=1300, description="A name, s3://BUCKET[/PREFIX], or a link.")
    prefix: str = Field("", max_length=1024)
    endpoint: str = Field("", max_length=300, description="Empty for AWS.")
    region: str = ""
    role_arn: str = Field("", description="A role to read through, in place of keys.")
    requester_pays: bool = False


class HubImport(_Import):
    url: str = Field(max_length=1300, description="hf://[datasets/]OWNER/NAME[@REVISION][/PATH]")


def import_bucket(actor: Actor, request: BucketImport) -> DatasetInfo:
    address = bucket_address(request.bucket, request.prefix, request.endpoint, request.region)
    name = _name(request, f"{address.bucket}/{address.prefix}")
    typed = BucketSource(
        **address._asdict(),
        include=_globs(request.include),
        exclude=_globs(request.exclude),
        role_arn=roles.checked_arn(request.role_arn) if request.role_arn.strip() else None,
        requester_pays=request.requester_pays,
    )
    keys = _keys(request)
    spec, notes = _try_bucket(actor, typed, keys)
    return start(actor, name, spec, keys, request.replace_source, notes)


def import_hub(actor: Actor, request: HubImport) -> DatasetInfo:
    typed = replace(
        hub_address(request.url), include=_globs(request.include), exclude=_globs(request.exclude)
    )
    name, keys = _name(request, typed.repo), _keys(request)
    spec = _try_hub(actor, typed, keys)
    notes = [spec.note] if spec.commit else []
    return start(actor, name, spec, keys, request.replace_source, notes)


def start(
    actor: Actor,
    name: str,
    spec: ListedSource,
    keys: Keys | None,
    replace_source: bool,
    notes: Sequence[str] = (),
) -> DatasetInfo:
    dataset, version = versions.begin(
        actor, name, spec, keys, replace_source=replace_source, notes=notes
    )
    with left_to_sweep():
        actor.cloud.queues.send(Plan(version.id))
    return datasets.describe(actor.org.id, dataset, version)


def fresh_keys(actor: Actor, version: Version, given: Credentials) -> Keys | None:
    """Tries `given` on the version's source. None if that needs no keys."""
    keys = _keys(given)
    if isinstance(version.source, BucketSource):
        _try_bucket(actor, version.source, keys)
    elif isinstance(version.source, HubSource):
        _try_hub(actor, version.source, keys)
    else:
        return None
    return keys


def _try_bucket(
    actor: Actor, spec: BucketSource, keys: Keys | None
) -> tuple[BucketSource, list[str]]:
    if keys and keys.hub_token:
        raise Invalid("A Hugging Face token does not open a bucket.", field="hub_token")
    if spec.role_arn:
        if keys:
            raise Invalid("Give a role or keys, not both.", field="role_arn")
        roles.vet(actor, spec)
        keys = roles.keys_for(actor.cloud, actor.org.id, spec)
    if spec.requester_pays and not keys:
        raise Invalid("A requester who pays needs keys or a role.", field="access_key_id")
    web = origins.web(actor.cloud)
    try:
        return survey(spec, lambda each: Bucket(each, keys or Keys(), web, patient=False))
    except Unavailable as error:
        plain = ", and write http:// if it has no TLS" if "[SSL" in str(error) else ""
        raise Invalid(f"{error} Check the endpoint{plain}.", field="endpoint") from error


def _try_hub(actor: Actor, spec: HubSource, keys: Keys | None) -> HubSource:
    if keys and keys.access_key_id:
        raise Invalid("The Hub takes a token (--hf-token), not keys.", field="access_key_id")
    web, endpoint = origins.web(actor.cloud), actor.cloud.settings.hub_endpoint
    try:
        return Hub(spec, keys or Keys(), web, endpoint, patient=False).pin()
    except Unavailable as error:
        if error.wait is None:
            raise
        return spec  # The planner can wait out a rate limit, and a request cannot.


def _name(request: _Import, location: str) -> str:
    return checked_name((request.name or "").strip() or default_name(location))


def _globs(typed: list[str]) -> tuple[str, ...]:
    return tuple(pattern for pattern in typed if pattern.strip())


def _keys(request: Credentials) -> Keys | None:
    typed = {
        "access_key_id": request.access_key_id,
        "secret_access_key": request.secret_access_key.get_secret_value(),
        "session_token": request.session_token.get_secret_value(),
        "hub_token": request.hub_token.get_secret_value(),
    }
    given = {field: value.strip() for field, value in typed.items() if value.strip()}
    for field, value in given.items():
        if not (value.isascii() and value.isprintable()):
            raise Invalid("A key holds a character that none has. Paste it again.", field=field)
    for field in ("access_key_id", "secret_access_key"):
        if field not in given and given.keys() - {"hub_token"}:
            raise Invalid("Give both the access key id and its secret.", field=field)
    return Keys(**given) if given else None
