import json

import pytest

from infra.settings import Settings
from infra.template import SHIPPED, synthesize
from silo.handlers.worker import RECEIVES
from tests.support.service import RESOURCES, resources


def test_the_shipped_template_is_a_fresh_synth():
    assert json.loads(SHIPPED.read_text()) == synthesize(Settings()), "run python -m infra.template"


@pytest.mark.parametrize("kind", ["S3::Bucket", "DynamoDB::Table", "KMS::Key"])
def test_data_outlives_the_stack(kind):
    kept = [RESOURCES[id] for id in resources(kind)]
    assert {(r["DeletionPolicy"], r["UpdateReplacePolicy"]) for r in kept} == {("Retain", "Retain")}


def test_buckets_are_private_and_encrypted():
    for bucket in resources("S3::Bucket").values():
        assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
        assert bucket["BucketEncryption"]


def test_each_function_has_a_role_of_its_own_without_wildcards():
    roles = [str(function["Role"]) for function in resources("Lambda::Function").values()]
    assert len(set(roles)) == len(roles)
    assert not [role for role in resources("IAM::Role").values() if "ManagedPolicyArns" in role]
    for policy in resources("IAM::Policy").values():
        for statement in policy["PolicyDocument"]["Statement"]:
            assert "*" not in str(statement["Action"])
            assert statement["Resource"] != "*"


def test_every_queue_retries_then_dead_letters():
    for mapping in resources("Lambda::EventSourceMapping").values():
        queue = RESOURCES[mapping["EventSourceArn"]["Fn::GetAtt"][0]]["Properties"]
        function = RESOURCES[mapping["FunctionName"]["Ref"]]["Properties"]
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert mapping["ScalingConfig"]["MaximumConcurrency"] >= 2
        assert queue["RedrivePolicy"]["maxReceiveCount"] == RECEIVES
        assert queue["VisibilityTimeout"] >= 6 * function["Timeout"]
