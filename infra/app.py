"""What `cdk synth` and `cdk deploy` run."""

from aws_cdk import App

from infra.bundle import bundled
from infra.settings import Settings
from infra.stack import SiloStack

if __name__ == "__main__":
    app = App()
    settings = Settings.from_context(app)
    SiloStack(app, "Silo", settings, bundled)
    app.synth()
