"""`silo local up`."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from silo.cli.app import group
from silo.cli.output import say
from silo.model.errors import Invalid, SiloError, needs_extra

STORE_KEYS = ("SILO_STORE_ACCESS_KEY_ID", "SILO_STORE_SECRET_ACCESS_KEY")


@group("local").command()
def up(
    dir: Annotated[Path, Option(help="Where everything is kept.")] = Path("~/.silo"),
    port: Annotated[int | None, Option(min=1, max=65535, help="[default: the last one]")] = None,
    silo_endpoint: Annotated[str | None, Option(help="Keep the silo in an outside store.")] = None,
    silo_bucket: Annotated[str | None, Option(help=f"Keys: {', '.join(STORE_KEYS)}.")] = None,
) -> None:
    """Run the service and a cluster `local` on this machine, until Ctrl-C."""
    with needs_extra("local"):
        from silo.local.stack import local_stack
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    settings = _store_settings(silo_endpoint, silo_bucket)
    with suppress(KeyboardInterrupt), local_stack(dir, port, settings) as stack:
        say(f"Silo is running at {stack.silo.api.url}.\nIn another shell: source {dir / 'env'}")
        stack.process.wait()
        raise SiloError(f"The local service stopped. See {dir / 'service.log'}.")


def _store_settings(endpoint: str | None, bucket: str | None) -> dict[str, str]:
    if not (endpoint or bucket):
        return {}
    if not (endpoint and bucket and all(map(os.environ.get, STORE_KEYS))):
        raise Invalid(
            f"An outside silo needs --silo-endpoint, --silo-bucket, {' and '.join(STORE_KEYS)}."
        )
    place = {"SILO_STORE_ENDPOINT": endpoint, "SILO_STORE_BUCKET": bucket}
    return place | {
        name: value for name, value in os.environ.items() if name.startswith("SILO_STORE_")
    }
