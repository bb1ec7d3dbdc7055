"""Cross-account roles, and what an operator allows."""

import json
from itertools import count

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from silo.client import Silo
from silo.model.errors import Forbidden, Invalid, NotFound
from tests.support.fake_store import error
from tests.support.programs import shell_for

THEIRS = "arn:aws:iam::111122223333:role/read-data"
OURS = "arn:aws:iam::123456789012:role/read-data"


@pytest.fixture
def role(silo, store, monkeypatch):
    """STS as it treats a role with the policy that Silo prints. moto lets anyone assume any."""
    [statement] = silo.orgs.trust().policy["Statement"]
    wanted = statement["Condition"]["StringEquals"]["sts:ExternalId"]
    state = {"trusts": lambda external_id: external_id == wanted, "sessions": []}
    call = BaseClient._make_api_call

    def sts(client, operation, params):
        if operation == "AssumeRole" and params["RoleArn"].endswith("/read-data"):
            if not state["trusts"](params.get("ExternalId")):
                raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)
            state["sessions"].append(params)
        return call(client, operation, params)

    monkeypatch.setattr(BaseClient, "_make_api_call", sts)
    store.objects = {"a": b"1", "b": b"2"}
    return state


def test_a_role_reads_only_the_bucket_and_is_renewed(service, store, role, tree):
    reads = count()
    store.tamper = lambda request, key, reply: (
        error(400, "ExpiredToken") if key == "b" and not next(reads) else reply
    )
    assert tree(service.imported(store, role_arn=f" {THEIRS} ")) == store.objects
    assert all(request.headers["X-Amz-Security-Token"] for request in store.requests)
    allowed = {
        (s["Resource"], str(s["Action"]))
        for s in json.loads(role["sessions"][-1]["Policy"])["Statement"]
    }
    assert allowed == {
        ("arn:aws:s3:::data", "s3:ListBucket"),
        ("arn:aws:s3:::data/*", "['s3:GetObject']"),
        ("*", "kms:Decrypt"),
    }


def test_another_organisation_cannot_use_the_role(service, store, role):
    with pytest.raises(Invalid, match="does not trust this organisation"):
        service.imported(store, silo=service.user("eve@example.com", "other"), role_arn=THEIRS)


@pytest.mark.parametrize("trusts", [lambda id: True, lambda id: id is not None])
def test_a_role_that_does_not_need_the_external_id_is_refused(service, store, role, trusts):
    role["trusts"] = trusts
    with pytest.raises(Invalid, match="without your external id"):
        service.imported(store, role_arn=THEIRS)
    assert not store.requests


def test_a_roles_keys_go_to_no_other_store(service, store, role, configure):
    configure(local=False)
    with pytest.raises(Invalid, match="only on AWS"):
        service.imported(store, role_arn=THEIRS)


def test_a_role_in_our_own_account_needs_an_operator(service, silo, store, role):
    owner = service.user("ann@example.com", role="owner")
    with pytest.raises(Forbidden, match="allow-role"):
        service.imported(store, role_arn=OURS)
    with pytest.raises(Forbidden, match="operator"):
        owner.orgs.allow_role(OURS)
    assert silo.orgs.allow_role(OURS).allowed_roles == [OURS]
    assert service.imported(store, silo=owner, role_arn=OURS).state == "stored"
    assert silo.orgs.allow_role(OURS, allowed=False).allowed_roles == []


def test_an_operator_sets_the_quota_of_any_organisation(service, silo, store):
    owner, store.objects = service.user("ann@example.com", "acme"), {"a": bytes(1_500_000)}
    operator = Silo(service.url, silo.api.token, "acme")
    assert shell_for(silo).json("org", "quota", "1 MB", "--org", "acme")["quota_bytes"] == 10**6
    assert "silo org quota" in service.imported(store, silo=owner).error
    with pytest.raises(Forbidden):
        owner.orgs.set_quota("1TB")
    with pytest.raises(NotFound):
        Silo(service.url, owner.api.token, "default").orgs.limits()
    for typed in ("500", "11TB", "1,5TB", "lots"):
        with pytest.raises(Invalid):
            operator.orgs.set_quota(typed)
    operator.orgs.set_quota(None)
    assert owner.orgs.limits().quota_bytes == 100 * 10**9
    assert service.imported(store, silo=owner).state == "stored"
