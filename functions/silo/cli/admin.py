"""`silo admin bootstrap` and `smoke-test`."""

from typing import Annotated

from typer import Option

from silo.cli.accounts import warn_if_login_overridden
from silo.cli.options import Json, Org, connect
from silo.cli.output import print_json, say
from silo.model.errors import needs_extra


def bootstrap(
    email: Annotated[str, Option(help="The operator's address. Nothing is sent to it.")],
    stack: Annotated[str, Option(help="Silo, or Silo-STAGE.")] = "Silo",
    org: Annotated[str, Option(help="The organisation that they will own.")] = "default",
    region: Annotated[str | None, Option(envvar="AWS_REGION", help="The stack's region.")] = None,
    aws_profile: Annotated[str | None, Option(help="[default: as the AWS CLI]")] = None,
    json: Json = False,
) -> None:
    """Create or recover an operator with the deployer's AWS credentials, and sign in."""
    with needs_extra("aws"):
        from silo.client import deployment
    from silo.client.login import save_login

    login = deployment.bootstrap(stack, email, org, aws_profile, region)
    save_login(login)
    say(f"Signed in at {login.url} as {email}, an operator. Next: `silo admin smoke-test`.")
    warn_if_login_overridden()
    if json:
        print_json({"url": login.url, "email": email, "org": login.org, "token": login.token})


def smoke_test(
    timeout: Annotated[int, Option(min=1, help="Seconds that each step may take.")] = 180,
    org: Org = None,
    json: Json = False,
) -> None:
    """Take a few megabytes through every stage of a deployment, and clean up. For owners."""
    with needs_extra("aws"):
        from silo.cluster.smoke import SmokeTest

    steps = []
    with SmokeTest(connect(org), timeout) as test:
        for step, seconds in test.run():
            say(f"ok  {step} ({seconds:.1f} s)")
            steps.append({"step": step, "seconds": round(seconds, 2)})
    say("The deployment works, and the test's dataset and cluster are removed.")
    if json:
        print_json(steps)
