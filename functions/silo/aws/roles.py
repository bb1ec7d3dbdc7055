"""Short-lived keys from STS, which a policy can narrow to one folder of one bucket."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from silo.model.base import HOUR
from silo.model.sources import Keys

if TYPE_CHECKING:
    from types_boto3_sts import STSClient

SECONDS = HOUR
"""The most that a role gives to another role. It is four times what a Lambda can last."""
_QUICK = Config(connect_timeout=3, read_timeout=5, retries={"mode": "standard"})


class Roles:
    def __init__(self, session: boto3.Session, keys: Keys | None = None) -> None:
        """Acts as `keys`, or else as the function."""
        keys = keys or Keys()
        self._client: STSClient = session.client(
            "sts",
            config=_QUICK,
            aws_access_key_id=keys.access_key_id,
            aws_secret_access_key=keys.secret_access_key,
            aws_session_token=keys.session_token,
        )

    def assume(
        self, arn: str, org: str, policy: str | None = None, external_id: str | None = None
    ) -> Keys | None:
        """None if the role does not trust us."""
        optional: dict[str, Any] = {"Policy": policy, "ExternalId": external_id}
        try:
            given = self._client.assume_role(
                RoleArn=arn,
                RoleSessionName=f"silo-{org}",
                DurationSeconds=SECONDS,
                **{name: value for name, value in optional.items() if value},
            )["Credentials"]
        except ClientError as error:
            if error.response["Error"]["Code"] == "AccessDenied":
                return None
            raise
        return Keys(
            access_key_id=given["AccessKeyId"],
            secret_access_key=given["SecretAccessKey"],
            session_token=given["SessionToken"],
        )


def folder_policy(bucket: str, prefix: str, actions: Sequence[str]) -> str:
    """Allows listing the folder, and `actions` on what is in it. `prefix` must hold no wildcard."""
    arn = f"arn:aws:s3:::{bucket}"
    statements: list[object] = [
        {
            "Effect": "Allow",
            "Action": "s3:ListBucket",
            "Resource": arn,
            **({"Condition": {"StringLike": {"s3:prefix": f"{prefix}*"}}} if prefix else {}),
        },
        {"Effect": "Allow", "Action": actions, "Resource": f"{arn}/{prefix}*"},
        {"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*"},
    ]
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
