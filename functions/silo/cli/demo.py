"""`silo demo`: the whole journey, on a stack that is thrown away afterwards."""

import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from typer import Exit

from silo.cli import caches, datasets
from silo.cli.app import app
from silo.cli.output import say
from silo.model.errors import SiloError, needs_extra
from silo.model.text import size


@app.command()
def demo() -> None:
    """See Silo work, from a bucket to /data, on this machine."""
    with needs_extra("local"):
        from silo.cluster.keeper import Keeper
        from silo.cluster.mount import CannotMount, run
        from silo.cluster.root import Root
        from silo.local import sample
        from silo.local.stack import agent_thread, local_stack

    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="silo-demo-")))
        say("1. Starting Silo on this machine")
        stack = running.enter_context(local_stack(folder))
        silo, url = stack.silo, stack.silo.api.url

        say(f"\n2. Importing s3://{sample.BUCKET}, a generated bucket of {sample.FILES:,} files")
        sample.make_bucket(url)
        started = silo.imports.from_bucket(
            sample.BUCKET, endpoint=url, access_key_id="demo", secret_access_key="demo"
        )
        dataset = datasets.watch(silo, started)
        if dataset.state != "stored":
            raise SiloError(f"The import failed: {dataset.error}")
        say(f"{dataset.files:,} files of {size(dataset.bytes)} take {size(dataset.bytes_stored)}.")

        say("\n3. Caching it on two clusters")
        token = silo.clusters.register("second").token
        running.enter_context(agent_thread(Keeper(Root(folder / "second"), url, token)))
        for cache in caches.watch(silo, silo.caches.add(dataset.ref, ["local", "second"])):
            if cache.state != "available":
                raise SiloError(f"The cache on {cache.cluster} failed: {cache.error}")

        say("\n4. Running a job that reads it at /data")
        tree, job = stack.root.find(dataset.ref).data, [sys.executable, "-c", sample.JOB]
        try:
            code = run(tree, job)
        except CannotMount:
            say("This machine cannot mount, so the job gets the folder in DATA_DIR (--no-mount).")
            code = run(tree, job, mount=False)
    say("\nNext: `silo local up`, and your own bucket.")
    raise Exit(code)
