"""`silo run` and `silo stage`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from silo.cli.app import Json, Org, Root, app
from silo.cli.node import NoMount
from silo.cli.output import print_json, say, when
from silo.cli.progress import progress
from silo.model.errors import SiloError

if TYPE_CHECKING:
    from silo.cluster.job.run import Ready
    from silo.cluster.job.runs import Input
    from silo.model.results import ResultInfo

LaunchFile = Annotated[Path, Argument(metavar="LAUNCH_FILE", help="TOML, usually named *.isc.")]


@app.command()
def run(
    launch_file: LaunchFile,
    no_mount: NoMount = False,
    offline: Annotated[bool, Option("--offline", help="Use only what is cached here.")] = False,
    no_push: Annotated[
        bool, Option("--no-push", envvar="SILO_NO_PUSH", help="Leave the outputs on disk for now.")
    ] = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Run a launch file with its datasets at /data, and store what it writes."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.supply import Supply
    from silo.cluster.job.launch import read_launch
    from silo.cluster.job.run import perform, prepare

    launch = read_launch(launch_file)
    with ExitStack() as holds:
        with progress() as update:
            ready = prepare(Supply(roots.Root.at(root), org, say, update, offline), launch, holds)
        say(f"Run {ready.record.id} writes to {ready.folder.path}")
        _list(ready.record.inputs)
        say(f"$ {launch.shell}")
        ended = perform(ready, mount=not no_mount, stdout=sys.stderr if json else None)
    result = _store(ready, org, wanted=not (no_push or offline))
    if json:
        print_json(replace(ended, result=result))
    raise Exit(ended.exit_code)


@app.command()
def stage(
    launch_file: LaunchFile,
    days: Annotated[int, Option(min=1, max=30, help="How long the job may queue.")] = 7,
    release: Annotated[bool, Option("--release", help="Undo the staging.")] = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Cache a launch file's datasets, fix their versions and hold them for a queued job."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.supply import Supply
    from silo.cluster.job import stage as staging
    from silo.cluster.job.launch import read_launch
    from silo.model.base import DAY, moment

    launch, here = read_launch(launch_file), roots.Root.at(root)
    if release:
        staged = staging.release(here, launch)
        say(f"{launch_file} is released." if staged else f"{launch_file} was not staged.")
    else:
        with progress() as update:
            staged = staging.stage(Supply(here, org, say, update), launch, days * DAY)
        _list(staged.inputs)
        say(f"Held until {when(moment(staged.until))}. `silo run {launch_file}` needs no network.")
    if json:
        print_json(staged)


def _store(ready: "Ready", org: str | None, wanted: bool) -> "ResultInfo | None":
    """Whatever goes wrong here, the outputs are safe and the job's exit code stands."""
    from silo.cli.results import announce
    from silo.cluster.results.pushing import push_after

    try:
        if wanted:
            with progress() as update:
                result = push_after(ready, org, update)
            announce(result)
            return result
    except (SiloError, OSError) as error:
        say(str(error))
    except KeyboardInterrupt:
        say("The push was interrupted.")
    say(f"The outputs are in {ready.folder.path}. `silo results push` stores them.")
    return None


def _list(inputs: list["Input"]) -> None:
    for each in inputs:
        say(f"{each.mount} is {each.org}/{each.name}@{each.version}")
