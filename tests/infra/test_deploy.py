"""The real CDK CLI and the real template, against the emulator with IAM enforced.

The tests are one story, and run in order.
"""

import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import urllib3
from aws_cdk import App, Environment
from aws_cdk.aws_lambda import Code

from infra import bundle, nag
from infra.settings import Settings
from infra.stack import SiloStack
from silo.client import Silo
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.local.process import REGION
from silo.model.base import DAY, now
from silo.store.folder import LocalFolder
from tests.console.browsing import Visitor
from tests.infra.account import ROOT_KEYS, emulated_account
from tests.prepare.kit import Bench, jsonl, texts
from tests.support.fake_hub import FakeHub
from tests.support.programs import Shell, need, until
from tests.support.trees import MIB, noise, read_tree, write_tree

pytestmark = pytest.mark.xdist_group("deploy")

ACCOUNT = "000000000000"
SILO_BUCKET = f"silo-{ACCOUNT}-us-east-1-silo"
FILES = {"text.jsonl": jsonl(texts("One small document.", "And another.")), "big": noise(2 * MIB)}

# Takes the place of a bundle, whose arm64 code cannot run here, and loads its twin for this
# machine. The emulator's own packages are put out of reach.
STAND_IN = """
import importlib, sys
for name, module in list(sys.modules.items()):
    if "site-packages" in str(getattr(module, "__file__", "")) or name == "silo":
        del sys.modules[name]
standard = [p for p in sys.path if p.startswith(sys.base_prefix + "/lib") and "-packages" not in p]
sys.path[:] = [{twin!r}, *standard]
importlib.import_module("silo")
"""


class Deployment:
    def __init__(self, account):
        self.account, self.folder = account, account.folder
        self.shell = Shell(account.env | {"XDG_CONFIG_HOME": str(self.folder / "config")})
        self.assembly, self.tokens = self.folder / "assembly", []
        self.judged = 0

    def cdk(self, *arguments):
        private = {"CDK_HOME": str(self.folder / "cdk"), "CDK_DISABLE_VERSION_CHECK": "true"}
        this_python = {"UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": sys.prefix}
        done = subprocess.run(
            [need("cdk"), "--no-notices", *map(str, arguments)],
            cwd=bundle.REPOSITORY,
            env=os.environ | self.account.env | private | this_python,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def synth(self):
        """Which also runs cdk-nag, and checks each bundle's size."""
        self.cdk("synth", "--quiet", "--output", self.assembly)
        for asset in self.assembly.glob("asset.*"):
            assert list(asset.glob("msgspec/*.cpython-313-aarch64-linux-gnu.so"))
            assert not (asset / "rich").exists()
            extras = ("service", "prepare") if (asset / "numpy").exists() else ("service",)
            bundle.build(self.folder / extras[-1], extras, (), None)
            shutil.rmtree(asset)
            self._stand_in(asset, extras)

    def synth_with(self, settings):
        """In this process, which spares building the bundles again."""
        self.assembly = self.folder / "changed"
        app = App(outdir=str(self.assembly), analytics_reporting=False)

        def code(*extras):
            return Code.from_asset(str(self._stand_in(self.folder / "code" / extras[-1], extras)))

        nag.check(SiloStack(app, settings, code, Environment(account=ACCOUNT, region=REGION)))
        app.synth()

    def _stand_in(self, folder, extras):
        source = STAND_IN.format(twin=str(self.folder / extras[-1]))
        return write_tree(folder, {"silo/__init__.py": source.encode()})

    def deploy(self, *arguments):
        self.cdk("deploy", "--app", self.assembly, "--require-approval", "never", *arguments)
        login = self.shell.json("admin", "bootstrap", "--stack", "Silo", "--email", "a@example.com")
        self.silo = Silo(login["url"], login["token"], login["org"])
        self.tokens.append(login["token"])

    def stored(self, started):
        dataset = self.silo.datasets.wait(started)
        assert dataset.state == "stored", dataset.error
        return dataset

    def downloaded(self, ref):
        folder = self.folder / os.urandom(4).hex()
        self.silo.datasets.download(ref, folder)
        return read_tree(folder)

    def new_decisions(self):
        decisions = self.account.decisions()[self.judged :]
        self.judged += len(decisions)
        return decisions

    def logs(self):
        logs = self.account.client("logs")
        [stack] = self.account.client("cloudformation").describe_stacks(StackName="Silo")["Stacks"]
        [group] = (o["OutputValue"] for o in stack["Outputs"] if o["OutputKey"] == "LogGroup")
        pages = logs.get_paginator("filter_log_events").paginate(logGroupName=group)
        return [event["message"] for page in pages for event in page["events"]]

    def objects(self, bucket, prefix=""):
        listing = self.account.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [item["Key"] for item in listing.get("Contents", [])]


@pytest.fixture(scope="module")
def hub():
    with FakeHub() as running:
        yield running


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, hub):
    need("cdk")
    with emulated_account(tmp_path_factory.mktemp("account"), SILO_HUB_ENDPOINT=hub.url) as account:
        deployment = Deployment(account)
        deployment.synth()
        deployment.cdk("bootstrap", "--app", deployment.assembly)
        deployment.deploy()
        s3 = account.client("s3")
        s3.create_bucket(Bucket="source")
        for key, data in FILES.items():
            s3.put_object(Bucket="source", Key=key, Body=data)
        yield deployment


@pytest.fixture(autouse=True)
def _no_function_is_ever_denied(deployed):
    """The code survives many a denial by leaving the step to the sweep, so ask IAM itself."""
    yield
    decisions = deployed.new_decisions()
    denied = [d for d in decisions if not d["allowed"] and "assumed-role/Silo-" in d["principal"]]
    assert not denied


def from_source(deployed, name, **options):
    keys = {name.lower().removeprefix("aws_"): value for name, value in ROOT_KEYS.items()}
    place = {"name": name, "endpoint": deployed.account.url}
    return deployed.stored(deployed.silo.imports.from_bucket("source", **place, **options or keys))


def test_the_smoke_test_passes_and_cleans_up(deployed):
    assert len(deployed.shell.json("admin", "smoke-test")) == 6
    assert not [*deployed.silo.datasets.list(), *deployed.silo.clusters.list()]
    assert not deployed.objects(f"silo-{ACCOUNT}-us-east-1-inbox")


def test_one_search_of_the_log_follows_an_import_to_a_cluster(deployed, tmp_path):
    silo, dataset = deployed.silo, from_source(deployed, "raw")
    keeper = Keeper(Root(tmp_path), silo.api.url, silo.clusters.register("gpu").token)
    silo.caches.add("raw", ["gpu"])
    [cache] = until(lambda: keeper.check_in().wanted)
    assert read_tree(keeper.provide(cache, lambda *_: None).path) == FILES

    lines = [json.loads(line) for line in deployed.logs() if dataset.version_id in line]
    story = [line for line in lines if line.get("subject") == dataset.version_id]
    functions = {deployed.account.function(f)["FunctionName"] for f in ("api", "plan", "copy")}
    assert {line["function"] for line in story} >= functions
    assert {"Import Started", "Version Stored", "Cache Available"} <= {s["message"] for s in story}


def test_a_second_version_and_browsing(deployed):
    deployed.account.client("s3").put_object(Bucket="source", Key="more", Body=b"more")
    assert from_source(deployed, "raw").bytes_copied == 4
    assert [change.path for change in deployed.silo.datasets.diff("raw")] == ["more"]
    assert len(list(deployed.silo.datasets.ls("raw"))) == 3
    assert [transfer.bytes > 0 for transfer in deployed.silo.caches.transfers("raw")] == [True]


def test_an_import_through_a_role(deployed):
    iam, silo = deployed.account.client("iam"), deployed.silo
    trust = json.dumps(silo.orgs.trust().policy)
    arn = iam.create_role(RoleName="theirs", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    reading = {"Effect": "Allow", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [reading]})
    iam.put_role_policy(RoleName="theirs", PolicyName="read", PolicyDocument=policy)
    silo.orgs.allow_role(arn)
    assert from_source(deployed, "by role", role_arn=arn).files == 3


def test_an_import_from_the_hub_that_fails_and_is_retried(deployed, hub):
    silo, token = deployed.silo, {"hub_token": "hf_example"}
    hub.commit(FILES)
    hub.tamper = lambda request, path, reply: (402, {}, b"") if path == "text.jsonl" else reply
    failed = silo.datasets.wait(silo.imports.from_hub("hf://datasets/acme/corpus", **token))
    assert failed.state == "failed"
    hub.tamper = lambda request, path, reply: reply
    assert silo.datasets.verify(deployed.stored(silo.datasets.retry(failed.id, **token)).id).intact


def test_a_preparation(deployed, tmp_path):
    config = Bench(tmp_path).document()
    started = deployed.silo.preparations.start("raw", config, include=["*.jsonl"])
    assert deployed.silo.preparations.lineage(deployed.stored(started)).samples


def test_a_result_comes_back_as_a_zip(deployed, tmp_path):
    silo, run = deployed.silo, {"run": "one", "origin": "here", "experiment": "e", "user": "ann"}
    deployed.stored(silo.results.push(LocalFolder(write_tree(tmp_path, FILES)), run))
    signed_in = {"Authorization": f"Bearer {silo.api.token}"}
    moved = urllib3.request(
        "GET", f"{silo.api.url}/v1/results/one/zip", headers=signed_in, retries=False
    )
    with zipfile.ZipFile(io.BytesIO(urllib3.request("GET", moved.headers["Location"]).data)) as got:
        assert {name: got.read(name) for name in FILES} == FILES


def test_one_page_of_each_kind_that_the_console_links_to(deployed):
    deployed.silo.containers.create("dev", "gpu", dataset="raw")
    visitor, seen = Visitor(deployed.account.url).signed_in(deployed.silo.api.token), {}
    waiting = ["/"]
    while waiting:
        path = waiting.pop()
        kind = re.sub(r"\b[a-z]+-[0-9a-f]{16}\b|@\d+|\?.*", "", path)
        if kind not in seen:
            seen[kind] = page = visitor.get(path).text
            waiting += map(html.unescape, re.findall(r'(?:href|src)="(/[^"]*)"', page))
    assert {"/static/console.css", "/datasets//files", "/clusters/", "/containers"} <= set(seen)


def test_the_sweep_collects_and_resends_and_the_health_check_runs(deployed):
    doomed = from_source(deployed, "doomed")
    deployed.silo.datasets.delete(doomed.id)
    kept = deployed.silo.datasets.delete("raw@1")
    table, long_ago = deployed.account.client("dynamodb"), {"N": str(now() - 8 * DAY)}
    for id, record, fields in [
        (doomed.id, "dataset", "deleted_at = :t, due = :t"),
        (kept.version_id, "version", "deleted_at = :t"),
        (kept.id, "dataset", "due = :t"),
        (deployed.silo.datasets.get("raw").version_id, "version", "due = :t"),
    ]:
        table.update_item(
            TableName="Silo",
            Key={"pk": {"S": id}, "sk": {"S": record}},
            UpdateExpression=f"SET {fields}",
            ExpressionAttributeValues={":t": long_ago},
        )
    assert deployed.objects(SILO_BUCKET, f"datasets/{doomed.id}/")
    deployed.account.invoke("sweep", {"everything": True})
    until(lambda: not deployed.objects(SILO_BUCKET, f"datasets/{doomed.id}/"))
    deployed.account.invoke("health", {})


def test_every_function_has_used_its_role(deployed):
    principals = " ".join({decision["principal"] for decision in deployed.account.decisions()})
    for function in deployed.account.client("lambda").list_functions()["Functions"]:
        assert f"assumed-role/{function['Role'].rpartition('/')[2]}/" in principals


def test_bootstrap_recovers_the_operator_and_explains_mistakes(deployed):
    again = deployed.shell.json("admin", "bootstrap", "--email", "A@example.com")
    deployed.tokens.append(again["token"])
    assert Silo(again["url"], again["token"]).datasets.get("raw").version == 2
    for mistake, advice in [("--email=a", "email"), ("--stack=Other", "no stack 'Other'")]:
        run = deployed.shell.run("admin", "bootstrap", "--email", "a@example.com", mistake, code=1)
        assert advice in run.stderr


def test_no_token_is_in_the_template_its_outputs_or_the_logs(deployed):
    stacks = deployed.account.client("cloudformation")
    public = [stacks.describe_stacks(), stacks.get_template(StackName="Silo"), deployed.logs()]
    assert not [token for token in deployed.tokens if token[-20:] in str(public)]


def test_a_new_stack_adopts_the_data_and_can_keep_the_silo_outside(deployed):
    account, s3 = deployed.account, deployed.account.client("s3")
    deployed.cdk("destroy", "--app", deployed.assembly, "--force")
    assert not account.client("lambda").list_functions()["Functions"]
    deployed.new_decisions()  # A scheduled sweep may have outlived its role.

    s3.create_bucket(Bucket="outside")
    own = deployed.objects(SILO_BUCKET)
    for key in own:
        s3.copy_object(Bucket="outside", Key=key, CopySource={"Bucket": SILO_BUCKET, "Key": key})
    store = {"endpoint": account.url, "bucket": "outside"}
    store |= {name.lower().removeprefix("aws_"): value for name, value in ROOT_KEYS.items()}
    secret = account.client("secretsmanager").create_secret(
        Name="silo-store", SecretString=json.dumps(store)
    )
    deployed.synth_with(Settings(silo_secret=secret["ARN"]))
    deployed.deploy("--import-existing-resources")

    assert deployed.downloaded("raw") == FILES | {"more": b"more"}
    new = from_source(deployed, "new")
    assert deployed.downloaded("new") == FILES | {"more": b"more"}
    assert deployed.objects("outside", f"datasets/{new.id}/packs/")
    assert deployed.objects(SILO_BUCKET) == own
