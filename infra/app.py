"""What `cdk synth` and `cdk deploy` run."""

import os
import sys

from aws_cdk import App, Environment
from pydantic import ValidationError

from infra import nag
from infra.bundle import bundled
from infra.settings import Settings
from infra.stack import SiloStack


def main() -> None:
    app = App()
    try:
        settings = Settings.from_context(app.node.get_all_context())
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc'])) or 'settings'}: {e['msg']}." for e in error.errors()
        )
        sys.exit("\n".join([*faults, "docs/operations.md lists the settings."]))
    # CloudFormation adopts only what is named outright, so the account must be known here.
    account, region = os.environ.get("CDK_DEFAULT_ACCOUNT"), os.environ.get("CDK_DEFAULT_REGION")
    nag.check(SiloStack(app, settings, bundled, Environment(account=account, region=region)))
    app.synth()


if __name__ == "__main__":
    main()
