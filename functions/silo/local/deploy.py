"""Deploys the synthesized template on the emulator."""

import io
import json
import time
import zipfile
from importlib.resources import files

import boto3

from silo.model.errors import SiloError

STACK = "Silo"
CODE = {"S3Bucket": "silo-local-code", "S3Key": "empty.zip"}


def deploy(aws: boto3.Session, url: str) -> dict[str, str]:
    """Creates the stack, or updates it if Silo has changed. Returns its outputs."""
    stacks = aws.client("cloudformation", endpoint_url=url)
    s3 = aws.client("s3", endpoint_url=url)
    body = _template()
    new = not stacks.describe_stacks()["Stacks"]
    if new or stacks.get_template(StackName=STACK)["TemplateBody"] != json.loads(body):
        bucket = CODE["S3Bucket"]
        s3.create_bucket(Bucket=bucket)
        s3.put_object(Bucket=bucket, Key=CODE["S3Key"], Body=_empty_zip())
        # A request itself may hold only 51,200 bytes of template.
        s3.put_object(Bucket=bucket, Key="template.json", Body=body.encode())
        (stacks.create_stack if new else stacks.update_stack)(
            StackName=STACK,
            TemplateURL=f"{url}/{bucket}/template.json",
            Capabilities=["CAPABILITY_IAM"],
        )
    while (stack := stacks.describe_stacks()["Stacks"][0])["StackStatus"].endswith("IN_PROGRESS"):
        time.sleep(0.02)
    if stack["StackStatus"] not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
        events = stacks.describe_stack_events(StackName=STACK)["StackEvents"]
        failures = (e for e in events if e["ResourceStatus"].endswith("FAILED"))
        reason = next((e.get("ResourceStatusReason") for e in failures), stack["StackStatus"])
        raise SiloError(f"The local stack did not deploy: {reason}")
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def _template() -> str:
    template = json.loads(files("silo.local").joinpath("template.json").read_text())
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Lambda::Function":
            resource["Properties"]["Code"] = CODE
    return json.dumps(template, separators=(",", ":"))


def _empty_zip() -> bytes:
    """Functions run on the emulator's Python, where Silo is installed already."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("README", "")
    return archive.getvalue()
