"""What only the deployer can do, with AWS credentials in place of a token."""

import json

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from silo.client.login import Login
from silo.model.errors import Invalid, NotFound, SiloError

# A repeated call would make a second token.
_ONCE = Config(retries={"total_max_attempts": 1})


def bootstrap(stack: str, email: str, org: str, profile: str | None, region: str | None) -> Login:
    """Makes `email` an operator who owns `org`, creating either, and gets them a new token."""
    try:
        aws = boto3.Session(profile_name=profile, region_name=region)
        outputs = _outputs(aws, stack)
        reply = aws.client("lambda", config=_ONCE).invoke(
            FunctionName=outputs["BootstrapFunction"],
            Payload=json.dumps({"email": email, "org": org}),
        )
        answer = json.load(reply["Payload"])
    except NoRegionError as error:
        raise Invalid("Say where the stack is, with --region or AWS_DEFAULT_REGION.") from error
    except NoCredentialsError as error:
        raise Invalid("No AWS credentials were found. Use those that deployed it.") from error
    except (BotoCoreError, ClientError) as error:
        raise SiloError(f"AWS refused, so check the credentials and region: {error}") from error
    if "FunctionError" in reply:
        raise SiloError(answer["errorMessage"])
    return Login(outputs["Url"], answer["token"], answer["org"])


def _outputs(aws: boto3.Session, name: str) -> dict[str, str]:
    try:
        [stack] = aws.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if error.response["Error"]["Code"] != "ValidationError":
            raise
        raise NotFound(
            f"There is no stack {name!r} in {aws.region_name}. Run `cdk deploy`, or check --stack "
            "and --region."
        ) from error
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if "BootstrapFunction" not in outputs:
        raise Invalid(f"{name!r} is {stack['StackStatus']}, and no working Silo. Run `cdk deploy`.")
    return outputs
