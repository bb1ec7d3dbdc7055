"""The template that local mode runs. `python -m infra.template` writes it into the package."""

import json
from typing import Any

from aws_cdk import App
from aws_cdk.assertions import Template
from aws_cdk.aws_lambda import Code

from infra.bundle import REPOSITORY
from infra.settings import Settings
from infra.stack import SiloStack

SHIPPED = REPOSITORY / "functions" / "silo" / "local" / "template.json"


def without_code(*extras: str) -> Code:
    return Code.from_inline("# Local mode runs the installed package.")


def synthesize(settings: Settings) -> dict[str, Any]:
    stack = SiloStack(App(analytics_reporting=False), settings, without_code)
    template = Template.from_stack(stack).to_json()
    return {part: template[part] for part in ("Resources", "Outputs")}


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(synthesize(Settings()), indent=1) + "\n")
