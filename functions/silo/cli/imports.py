"""`silo dataset import`."""

import os
import sys
from typing import Annotated

from typer import Argument, Option, prompt

from silo.cli.app import Json, Org, Wait, connect, group
from silo.cli.datasets import conclude
from silo.cli.output import say
from silo.model.errors import Invalid, needs_extra

SECRET = "SILO_SOURCE_SECRET_ACCESS_KEY"
Globs = Annotated[list[str] | None, Option(metavar="GLOB", help="Of whole paths; may be repeated.")]


@group("dataset").command("import")
def import_dataset(
    source: Annotated[str, Argument(help="s3://BUCKET[/PREFIX]")],
    name: Annotated[str | None, Option(help="[default: the source's last segment]")] = None,
    endpoint: Annotated[str, Option(help="For a store other than AWS.")] = "",
    region: str = "",
    access_key_id: Annotated[str, Option(help=f"Its secret comes from {SECRET} or a prompt.")] = "",
    aws_profile: Annotated[str, Option(help="Send the keys of this AWS profile.")] = "",
    anonymous: Annotated[bool, Option("--anonymous", help="The bucket is public.")] = False,
    include: Globs = None,
    exclude: Globs = None,
    replace_source: Annotated[
        bool, Option("--replace-source", help="Let an existing name take a different source.")
    ] = False,
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Import a dataset. An existing name gets its next version."""
    if bool(access_key_id) + bool(aws_profile) + anonymous != 1:
        raise Invalid("Say how to read the bucket: --access-key-id, --aws-profile or --anonymous.")
    silo = connect(org)
    key_id, secret, token = (
        _profile_keys(aws_profile) if aws_profile else _typed_keys(access_key_id)
    )
    dataset = silo.imports.from_bucket(
        source,
        name=name,
        endpoint=endpoint,
        region=region,
        access_key_id=key_id,
        secret_access_key=secret,
        session_token=token,
        include=include or (),
        exclude=exclude or (),
        replace_source=replace_source,
    )
    conclude(silo, dataset, wait=wait, json=json)
    if not wait:
        say(f"Follow it with `silo dataset show {dataset.ref} --wait`.")


def _typed_keys(key_id: str) -> tuple[str, str, str]:
    if not key_id:
        return "", "", ""
    secret = os.environ.get(SECRET)
    if not secret and not sys.stdin.isatty():
        raise Invalid(f"Set {SECRET} to the secret of this access key.")
    secret = secret or prompt("Secret access key", hide_input=True, err=True)
    return key_id, secret, os.environ.get("SILO_SOURCE_SESSION_TOKEN", "")


def _profile_keys(profile: str) -> tuple[str, str, str]:
    with needs_extra("aws"):
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    try:
        found = boto3.Session(profile_name=profile).get_credentials()
        keys = found.get_frozen_credentials() if found else None
    except (BotoCoreError, ClientError) as error:
        raise Invalid(f"Cannot use the AWS profile {profile!r}: {error}") from error
    if not (keys and keys.access_key and keys.secret_key):
        raise Invalid(f"The AWS profile {profile!r} has no keys. Check ~/.aws/credentials.")
    return keys.access_key, keys.secret_key, keys.token or ""
