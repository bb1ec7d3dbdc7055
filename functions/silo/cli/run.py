"""`silo run` and `silo stage`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from silo.cli.options import Json, Org, Root, connect
from silo.cli.output import print_json, say, when
from silo.cli.progress import progress
from silo.cli.results import announce
from silo.cli.roots import NoMount, open_root, supplying
from silo.model.errors import SiloError

if TYPE_CHECKING:
    from silo.cluster.job.joining import Joined
    from silo.cluster.results.folder import Input
    from silo.cluster.results.probe import Probe
    from silo.model.results import ResultInfo

LaunchFile = Annotated[Path, Argument(metavar="LAUNCH_FILE", help="TOML, usually named *.isc.")]
FIRST_ANSWER_SECONDS = 1
"""Counted from a staged job's start, so that one which ends at once is stored too."""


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
    from silo.cluster.job.joining import join_run
    from silo.cluster.job.launch import read_launch
    from silo.cluster.job.run import perform

    launch, push = read_launch(launch_file), not (no_push or offline)
    with ExitStack() as holds:
        with supplying(root, org, offline) as supply:
            joined = join_run(supply, launch, holds)
        say(f"Run {joined.record.id} writes to {joined.folder.path}")
        _list(joined.record.inputs)
        say(f"$ {launch.shell}")
        probe = _start_probe() if push and joined.is_staged else None
        ended = perform(joined, mount=not no_mount, stdout=sys.stderr if json else None)
    result = _store(joined, org, probe) if push else None
    if result is None:
        say(f"The outputs are in {joined.folder.path}. `silo results push` stores them.")
    if json:
        print_json(replace(ended, result=result))
    raise Exit(ended.exit_code)


def stage(
    launch_file: LaunchFile,
    days: Annotated[int, Option(min=1, max=30, help="How long the job may queue.")] = 7,
    release: Annotated[bool, Option("--release", help="Undo the staging.")] = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Cache a launch file's datasets, fix their versions and hold them for a queued job."""
    from silo.cluster.job import stage as staging
    from silo.cluster.job.launch import read_launch
    from silo.model.base import DAY, moment

    launch = read_launch(launch_file)
    if release:
        staged = staging.release(open_root(root), launch)
        say(f"{launch_file} is released." if staged else f"{launch_file} was not staged.")
    else:
        with supplying(root, org) as supply:
            staged = staging.stage(supply, launch, days * DAY)
        _list(staged.inputs)
        say(f"Held until {when(moment(staged.until))}. `silo run {launch_file}` needs no network.")
    if json:
        print_json(staged)


def _start_probe() -> "Probe":
    """A staged run must not wait for the service, so it asks while the job runs."""
    from silo.cluster.results.probe import Probe

    return Probe(FIRST_ANSWER_SECONDS)


def _store(run: "Joined", org: str | None, probe: "Probe | None") -> "ResultInfo | None":
    """Whatever goes wrong here, the outputs are safe and the job's exit code stands."""
    from silo.cluster.results.pushing import push_if_last

    try:
        with progress() as update:
            result = push_if_last(connect(org), run.folder, run.record, update, probe)
        announce(result)
        return result
    except (SiloError, OSError) as error:
        say(str(error))
    except KeyboardInterrupt:
        say("The push was interrupted.")
    return None


def _list(inputs: list["Input"]) -> None:
    for each in inputs:
        say(f"{each.mount} is {each.org}/{each.name}@{each.version}")
