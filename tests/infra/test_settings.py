import json
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from infra.bundle import REPOSITORY
from infra.settings import Settings
from infra.template import SHIPPED, synthesize

EVERYTHING = {
    "stage": "test",
    "lambda_quota": "1000",
    "copy_workers": "100",
    "plan_workers": 4,
    "prepare_workers": 50,
    "quota_gb": "2000",
    "requests_per_second": "500",
    "silo_secret": "arn:aws:secretsmanager:us-east-1:111122223333:secret:silo-AbCdEf",
    "domain": "silo.example.com",
    "certificate": "arn:aws:acm:us-east-1:111122223333:certificate/0a1b2c3d",
    "table": "Silo-restored",
    "alarm_email": "operator@example.com",
    "log_days": "90",
}


@pytest.fixture(scope="module")
def changed():
    return synthesize(Settings.from_context(EVERYTHING))


def properties(template, kind):
    return [r["Properties"] for r in template["Resources"].values() if r["Type"] == f"AWS::{kind}"]


def test_every_setting_is_tested_and_documented():
    assert set(EVERYTHING) == set(Settings.model_fields)
    manual = (REPOSITORY / "docs" / "operations.md").read_text()
    assert not [name for name in EVERYTHING if f"`{name}`" not in manual]


def test_settings_reach_the_template(changed):
    mappings = properties(changed, "Lambda::EventSourceMapping")
    assert sorted(m["ScalingConfig"]["MaximumConcurrency"] for m in mappings) == [2, 4, 50, 100]
    [stage] = properties(changed, "ApiGatewayV2::Stage")
    assert stage["DefaultRouteSettings"]["ThrottlingRateLimit"] == 500
    assert changed["Outputs"]["Url"]["Value"] == "https://silo.example.com"
    assert len(properties(changed, "ApiGatewayV2::ApiMapping")) == 1
    assert properties(changed, "Logs::LogGroup") == [{"RetentionInDays": 90}]
    assert properties(changed, "DynamoDB::Table")[0]["TableName"] == "Silo-restored"
    assert properties(changed, "SNS::Subscription")[0]["Endpoint"] == "operator@example.com"
    assert '"SILO_QUOTA_BYTES": "2000000000000"' in json.dumps(changed)
    assert "datasets/*" not in json.dumps(properties(changed, "IAM::Policy"))


def test_two_stages_share_no_name(changed):
    def names(template):
        return {
            json.dumps(value)
            for resource in template["Resources"].values()
            for key, value in resource.get("Properties", {}).items()
            if key in ("Name", "TableName", "BucketName", "AlarmName", "DashboardName", "RoleName")
        }

    default = names(json.loads(SHIPPED.read_text()))
    assert len(default) > 10
    assert not default & names(changed)


def test_cfn_lint_finds_nothing(changed, tmp_path):
    (tmp_path / "changed.json").write_text(json.dumps(changed))
    # W3005: the CDK writes a DependsOn where a reference would have been enough.
    lint = [Path(sys.executable).with_name("cfn-lint"), "--ignore-checks", "W3005", "--"]
    done = subprocess.run([*lint, SHIPPED, tmp_path / "changed.json"], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_stack_takes_only_its_own_block_and_the_command_line_wins():
    saved = {"Silo": {"quota_gb": 1, "log_days": 7}, "Silo-test": {"quota_gb": 2}, "aws:cdk:x": 1}
    assert Settings.from_context(saved) == Settings(quota_gb=1, log_days=7)
    assert Settings.from_context(saved | {"stage": "test"}) == Settings(stage="test", quota_gb=2)
    assert Settings.from_context(saved | {"quota_gb": "3"}).quota_gb == 3


@pytest.mark.parametrize(
    ("context", "complaint"),
    [
        ({"copy_workers": "3"}, "set lambda_quota to 11"),
        ({"copy-workers": "2"}, "copy-workers"),
        ({"Silo": {"workers": 2}}, "workers"),
        ({"domain": "silo.example.com"}, "both domain and certificate"),
        ({"silo_secret": "my-secret"}, "silo_secret"),
        ({"stage": "My stage"}, "stage"),
        ({"log_days": "31"}, "7, 14, 30"),
    ],
)
def test_mistakes_are_refused(context, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings.from_context(context)
