"""`silo results`: list, show, get, push, prune and delete."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from silo.cli.options import Globs, Json, Org, Root, Yes, ask_first, connect
from silo.cli.output import print_json, say, show, show_table, when
from silo.cli.progress import progress
from silo.cli.roots import open_root
from silo.model.errors import Invalid, NotFound, SiloError, Unauthorized, Unavailable
from silo.model.text import plural, printable, size

if TYPE_CHECKING:
    from silo.cluster.results.folder import RunFolder
    from silo.model.results import ResultInfo

Run = Annotated[str, Argument(metavar="RUN", help="A run's id, or a result's.")]


def list_results(
    user: Annotated[str | None, Option(help="An email address, or a cluster account.")] = None,
    experiment: Annotated[str | None, Option(help="As in the launch file.")] = None,
    dataset: Annotated[str | None, Option(help="Runs that read it, or its @VERSION.")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """List stored results, the newest first."""
    show_table(
        connect(org).results.list(user=user, experiment=experiment, dataset=dataset),
        {
            "RUN": lambda r: r.run,
            "EXPERIMENT": lambda r: r.experiment,
            "USER": lambda r: r.user,
            "EXIT": lambda r: "?" if r.exit_code is None else r.exit_code,
            "STATE": lambda r: r.state,
            "SIZE": lambda r: size(r.bytes),
            "PUSHED": lambda r: when(r.pushed_at),
            "DATA": lambda r: ", ".join(dataset.label for dataset in r.datasets),
            "ID": lambda r: r.id,
        },
        json=json,
        empty="No result matches."
        if user or experiment or dataset
        else "There are no results yet. `silo run` and `silo results push` store them.",
    )


def show_result(run: Run, org: Org = None, json: Json = False) -> None:
    """Show which data and command made a result."""
    result = connect(org).results.get(run)
    used = [f"{d.org}/{d.label} ({d.id}) at {d.mount}" for d in result.datasets]
    fields = {
        "Run": result.run,
        "Experiment": result.experiment,
        "Id": result.id,
        "Version": result.version,
        "State": result.state,
        "Error": result.error,
        "User": f"{result.user} ({result.pushed_by})",
        "Cluster": result.cluster,
        **{"Data" if len(used) == 1 else f"Data {n}": line for n, line in enumerate(used, 1)},
        "Command": result.command,
        "Exit code": result.exit_code,
        "Nodes": result.nodes if result.command else None,
        "Started": result.started_at and when(result.started_at),
        "Ended": result.ended_at and when(result.ended_at),
        "Files": f"{result.files:,}",
        "Size": size(result.bytes),
    }
    show(result, fields, json=json)
    _warn(result)


def get(
    run: Run,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE.zip", help="Or a folder, or - for stdout.")
    ] = ".",
    only: Annotated[str, Option(metavar="PATH", help="One file or folder, such as model.")] = "",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the zip.")] = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Write a result to EXPERIMENT-RUN-result.zip."""
    if output == "-" and (json or sys.stdout.isatty()):
        raise Invalid("`-o -` writes the zip to stdout. Pipe it somewhere, and leave out --json.")
    results = connect(org).results
    result = results.stored(run)
    _warn(result)
    if output == "-":
        results.write_zip(result, sys.stdout.buffer.write, only)
        return
    with progress() as update:
        path = results.save_zip(
            result,
            output,
            only=only,
            overwrite=overwrite,
            watch=lambda done, total: update(result.run, "zipping", done, total),
        )
    if json:
        print_json({"run": result.run, "path": str(path), "bytes": path.stat().st_size})
    else:
        print(printable(str(path)))


def push(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Any folder.  [default: your pending runs]")
    ] = None,
    experiment: Annotated[str | None, Option(help="The experiment to list DIR under.")] = None,
    exclude: Globs = None,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Store your runs that are only on disk, or any folder."""
    from silo.cluster.results.folder import RunFolder

    if folder:
        pushed, failed = [_push(RunFolder(folder), org, experiment, exclude or ())], False
    elif experiment or exclude:
        raise Invalid("--experiment and --exclude are for one folder. Give its path too.")
    else:
        pushed, failed = _push_pending(root, org)
    if json:
        print_json(pushed)
    raise Exit(int(failed))


def prune(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="[default: all of yours]")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, but remove nothing.")] = False,
    root: Root = None,
    json: Json = False,
) -> None:
    """Remove your runs' folders here, where the silo's copy is verified to be the same."""
    from silo.cluster.results import pruning
    from silo.cluster.results.folder import own_runs

    folders = {folder.path.name: folder for folder in own_runs(open_root(root))}
    if unknown := [run for run in runs or () if run not in folders]:
        raise NotFound(f"You have no run {unknown[0]!r} on this cluster. Check its id.")
    done = []
    for run in dict.fromkeys(runs or folders):
        with progress() as update:
            done.append(pruning.prune(folders[run], update, named=bool(runs), dry_run=dry_run))
        if done[-1].kept:
            say(f"Kept {run}. {done[-1].kept}")
    removed = [each.bytes for each in done if not each.kept]
    verb = "Would remove" if dry_run else "Removed"
    say(f"{verb} {plural(len(removed), 'run')}, {size(sum(removed))}.")
    if json:
        print_json(done)
    raise Exit(int(bool(runs) and len(removed) < len(done)))


def delete(run: Run, yes: Yes = False, org: Org = None, json: Json = False) -> None:
    """Delete the silo's copy of a result. It can be restored for seven days."""
    results = connect(org).results
    found = results.get(run)
    ref = found.ref if "@" in run else found.id
    what = f"the result of {run} ({found.experiment}, {found.user})"
    ask_first(f"delete {what}", yes)
    deleted = results.delete(ref)
    say(f"Deleted {what}. For seven days, `silo dataset restore {ref}` undoes that.")
    if json:
        print_json(deleted)


def announce(result: "ResultInfo") -> None:
    _warn(result)
    held = f"{plural(result.files, 'file')}, {size(result.bytes)}"
    say(f"The result is stored ({held}). `silo results get {result.run}` zips it.")


def _warn(result: "ResultInfo") -> None:
    for note in result.notes:
        say(f"Note: {note}")
    if result.missing_nodes:
        say(f"Note: these nodes never ended: {', '.join(map(str, result.missing_nodes))}.")
    if result.newer:
        say(f"Note: this is version {result.version}. A later push is not stored ({result.newer}).")


def _push(
    folder: "RunFolder", org: str | None, experiment: str | None = None, exclude: Sequence[str] = ()
) -> "ResultInfo":
    from silo.cluster.results import pushing

    record = folder.record()
    silo = connect(org or (record.org if record else None))
    with progress() as update:
        result = pushing.push(silo, folder, update, experiment=experiment, exclude=exclude)
    announce(result)
    return result


def _push_pending(root: str | None, org: str | None) -> tuple[list["ResultInfo"], bool]:
    """Returns those pushed, and whether any failed. One bad run does not hold up the others."""
    from silo.cluster.results.folder import own_runs
    from silo.cluster.results.pushing import is_pending

    pushed, failed = [], False
    for folder in own_runs(open_root(root)):
        try:
            if folder.running():
                say(f"{folder.path.name} is still running.")
            elif is_pending(folder):
                pushed.append(_push(folder, org))
        except (Unauthorized, Unavailable):
            raise
        except (SiloError, OSError) as error:
            say(f"Error: {folder.path}: {error}")
            failed = True
    if not (pushed or failed):
        say("There is nothing to push.")
    return pushed, failed
