"""The options that give a source's secrets, none of which is ever on a command line."""

import os
import sys
from typing import Annotated

from typer import Option, prompt

from silo.model.errors import Invalid, needs_extra

SECRET = "SILO_SOURCE_SECRET_ACCESS_KEY"

AccessKeyId = Annotated[str, Option(help=f"Its secret comes from {SECRET} or a prompt.")]
AwsProfile = Annotated[str, Option(help="Send the keys of this AWS profile.")]
HfToken = Annotated[
    bool, Option("--hf-token", help="Send a Hugging Face token, from HF_TOKEN or a prompt.")
]


def credentials(access_key_id: str, aws_profile: str, hf_token: bool) -> dict[str, str]:
    """Only what was asked for: nothing is sent just because it is in the environment."""
    if bool(access_key_id) + bool(aws_profile) + hf_token > 1:
        raise Invalid("Give only one of --access-key-id, --aws-profile and --hf-token.")
    if hf_token:
        return {"hub_token": _secret("HF_TOKEN", "Hugging Face token")}
    if access_key_id:
        return {
            "access_key_id": access_key_id,
            "secret_access_key": _secret(SECRET, "Secret access key"),
            "session_token": os.environ.get("SILO_SOURCE_SESSION_TOKEN", ""),
        }
    return _profile_keys(aws_profile) if aws_profile else {}


def _secret(variable: str, title: str) -> str:
    secret = os.environ.get(variable)
    if not secret and not sys.stdin.isatty():
        raise Invalid(f"{title} needed: set {variable}.")
    return secret or str(prompt(title, hide_input=True, err=True))


def _profile_keys(profile: str) -> dict[str, str]:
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
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "session_token": keys.token or "",
    }
