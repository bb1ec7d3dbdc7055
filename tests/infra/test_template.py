import json

import pytest

from infra.bundle import REPOSITORY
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


def test_no_change_replaces_the_table_a_bucket_or_the_key():
    """A new id or a new value here leaves a deployment with empty storage. Do not just update."""

    def bucket(name):
        parts = ["silo-", {"Ref": "AWS::AccountId"}, "-", {"Ref": "AWS::Region"}, f"-{name}"]
        return {"BucketName": {"Fn::Join": ["", parts]}}

    keys = [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}]
    deployed = {
        "StorageTableB43FDCE7": {"TableName": "Silo", "KeySchema": keys},
        "StorageSilo10C80484": bucket("silo"),
        "StorageWorkD07184AE": bucket("work"),
        "StorageInbox618003E1": bucket("inbox"),
        "StorageKeyBAA9457B": {},
    }
    replacing = {"TableName", "KeySchema", "LocalSecondaryIndexes", "ImportSourceSpecification"}
    replacing |= {"BucketName", "BucketNamePrefix", "BucketNamespace", "ObjectLockEnabled"}
    replacing |= {"KeySpec", "KeyUsage", "MultiRegion", "Origin"}
    kept = resources("DynamoDB::Table") | resources("S3::Bucket") | resources("KMS::Key")
    assert {id: {k: p[k] for k in replacing & set(p)} for id, p in kept.items()} == deployed


def test_data_can_be_recovered_and_litter_expires():
    [table] = resources("DynamoDB::Table").values()
    assert table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]
    assert table["DeletionProtectionEnabled"]
    for id, bucket in resources("S3::Bucket").items():
        [rule] = bucket["LifecycleConfiguration"]["Rules"]
        assert rule["AbortIncompleteMultipartUpload"]
        assert ("ExpirationInDays" in rule) == id.startswith("StorageWork")


def test_the_defaults_fit_a_new_account():
    mappings = resources("Lambda::EventSourceMapping").values()
    assert sum(mapping["ScalingConfig"]["MaximumConcurrency"] for mapping in mappings) + 1 < 10
    for function in resources("Lambda::Function").values():
        assert "ReservedConcurrentExecutions" not in function
        assert function["MemorySize"] <= 3008
        assert function["Timeout"] <= 900


def test_a_worker_may_queue_work_for_itself_without_being_cut_off():
    for mapping in resources("Lambda::EventSourceMapping").values():
        assert RESOURCES[mapping["FunctionName"]["Ref"]]["Properties"]["RecursiveLoop"] == "Allow"


def test_every_dead_letter_queue_has_an_alarm_and_every_alarm_a_remedy():
    alarms = resources("CloudWatch::Alarm").values()
    watched = str([alarm["Dimensions"] for alarm in alarms])
    assert not [id for id in resources("SQS::Queue") if "DeadLetters" in id and id not in watched]
    manual = (REPOSITORY / "docs" / "operations.md").read_text()
    for alarm in alarms:
        assert alarm["AlarmActions"]
        assert f"| `{alarm['AlarmName'].split('-')[1]}" in manual
