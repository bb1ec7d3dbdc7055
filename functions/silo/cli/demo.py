"""`silo demo`: the whole journey, on a stack that is thrown away afterwards."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from silo.cli import caches, datasets
from silo.cli.output import say
from silo.model.errors import SiloError, needs_extra
from silo.model.text import printable, size

if TYPE_CHECKING:
    from silo.local.stack import LocalStack


def demo() -> None:
    """See Silo work, from a bucket to a trained model's zip, on this machine."""
    from tempfile import TemporaryDirectory, mkdtemp
    from zipfile import ZipFile

    with needs_extra("local"):
        from silo.cluster.cache.keeper import Keeper
        from silo.cluster.cache.root import Root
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

        say("\n4. Training a model on it: silo run train.isc")
        _train(stack, sample.write_job(folder), stack.root.find(dataset.ref).data)

        say("\n5. Getting the model back: silo results get")
        [result] = silo.results.list(dataset=dataset.ref)
        place = "." if os.access(".", os.W_OK) else mkdtemp(prefix="silo-result-")
        path = silo.results.save_zip(silo.results.stored(result.id), place)
    with ZipFile(path) as archive:
        say("It holds " + ", ".join(archive.namelist()) + ".")
    print(printable(str(path.absolute())), flush=True)
    say("\nNext: `silo local up`, and your own bucket.")


def _train(stack: "LocalStack", launch: Path, tree: Path) -> None:
    import subprocess

    from silo.cluster.job.mount import run

    command = [sys.executable, "-m", "silo", "run", launch.name, "--org", stack.silo.api.org or ""]
    try:
        run(tree, ["true"])
    except SiloError:
        say("This machine cannot mount, so the job gets the folder in DATA_DIR (--no-mount).")
        command.append("--no-mount")
    # The demo is a run of its own, even inside someone's allocation.
    outer = ("SILO_", "SLURM_", "NNODES", "NODE_RANK")
    env = {name: value for name, value in os.environ.items() if not name.startswith(outer)}
    if code := subprocess.call(command, cwd=launch.parent, env=env | stack.env):
        raise Exit(code)
