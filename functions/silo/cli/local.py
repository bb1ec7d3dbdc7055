"""`silo local up`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from silo.cli.output import say
from silo.model.errors import SiloError, needs_extra


def up(
    dir: Annotated[Path, Option(help="Where everything is kept.")] = Path("~/.silo"),
    port: Annotated[int | None, Option(min=1, max=65535, help="[default: the last one]")] = None,
    silo_endpoint: Annotated[str | None, Option(help="Keep the silo in an outside store.")] = None,
    silo_bucket: Annotated[
        str | None, Option(help="Keys: SILO_STORE_ACCESS_KEY_ID, SILO_STORE_SECRET_ACCESS_KEY.")
    ] = None,
) -> None:
    """Run the service and a cluster `local` on this machine, until Ctrl-C."""
    with needs_extra("local"):
        from silo.local.outside import OutsideStore
        from silo.local.stack import local_stack
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    store = (
        OutsideStore.checked(silo_endpoint, silo_bucket) if silo_endpoint or silo_bucket else None
    )
    with suppress(KeyboardInterrupt), local_stack(dir, port, store) as stack:
        say(f"Silo is running at {stack.silo.api.url}.")
        say(f"In another shell: source {dir / 'env'}")
        say(f"In a browser:     {stack.silo.tokens.console_link()}")
        stack.process.wait()
        raise SiloError(f"The local service stopped. See {dir / 'service.log'}.")
