"""Reading a bucket through a role of its owner's, who then hands over no keys."""

import re

from silo.aws.cloud import Cloud
from silo.aws.roles import Roles, folder_policy
from silo.model.errors import Forbidden, Invalid, SiloError
from silo.model.names import new_id
from silo.model.sources import BucketSource, Keys, Trust
from silo.service.accounts.access import Actor

_ROLE = re.compile(r"arn:aws:iam::(\d{12}):role/[\w+=,.@/-]{1,576}", re.ASCII)


def trust(actor: Actor) -> Trust:
    """The external id is the organisation's id: no secret, but one that no other can choose."""
    principal, external_id = actor.cloud.settings.reader_role, actor.org.id
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": principal},
        "Action": "sts:AssumeRole",
        "Condition": {"StringEquals": {"sts:ExternalId": external_id}},
    }
    return Trust(principal, external_id, {"Version": "2012-10-17", "Statement": [statement]})


def checked_arn(arn: str) -> str:
    if not _ROLE.fullmatch(arn := arn.strip()):
        raise Invalid(
            "A role's ARN looks like arn:aws:iam::111122223333:role/NAME. Check it.",
            field="role_arn",
        )
    return arn


def vet(actor: Actor, spec: BucketSource) -> None:
    """Refuses a role that would let one organisation read what is another's."""
    cloud, org, arn = actor.cloud, actor.org, spec.role_arn or ""
    if spec.endpoint and not cloud.settings.local:
        raise Invalid("A role works only on AWS. Leave out the endpoint.", field="endpoint")
    if _account(arn) == _account(cloud.settings.reader_role) and arn not in org.allowed_roles:
        raise Forbidden(
            "This role is in the deployment's own account. "
            "Ask an operator to allow it with `silo org allow-role`.",
            field="role_arn",
        )
    reader = _reader(cloud, org.id)
    if any(reader.assume(arn, org.id, external_id=other) for other in (None, new_id("org"))):
        raise Invalid(
            "This role can be assumed without your external id, so any organisation here could "
            "use it. Give it the policy that `silo org trust-policy` prints.",
            field="role_arn",
        )


def keys_for(cloud: Cloud, org: str, spec: BucketSource) -> Keys:
    """Every step assumes the role afresh, so an import never outlives its keys."""
    policy = folder_policy(spec.bucket, "", ["s3:GetObject"])
    keys = _reader(cloud, org).assume(spec.role_arn or "", org, policy, external_id=org)
    if keys is None:
        raise Invalid(
            f"{spec.role_arn} does not exist, or does not trust this organisation. "
            "Give it the policy that `silo org trust-policy` prints.",
            field="role_arn",
        )
    return keys


def own_keys(cloud: Cloud, arn: str, org: str, policy: str | None = None) -> Keys:
    """For a role of the deployment's."""
    keys = Roles(cloud.session).assume(arn, org, policy)
    if keys is None:
        raise SiloError("The service may not assume its own role. Ask an operator to redeploy it.")
    return keys


def _reader(cloud: Cloud, org: str) -> Roles:
    return Roles(cloud.session, own_keys(cloud, cloud.settings.reader_role, org))


def _account(arn: str) -> str:
    return arn.split(":")[4]
