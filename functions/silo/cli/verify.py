"""`silo cache verify`."""

from threading import Lock
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from silo.cli.options import Json, Org, Root
from silo.cli.output import print_json, say
from silo.cli.progress import Update, progress
from silo.cli.roots import open_root
from silo.model.text import examples, plural, printable, size

if TYPE_CHECKING:
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.verify import Findings


def verify(
    dataset: Annotated[str | None, Argument(help="Without one, every cache here.")] = None,
    repair: Annotated[bool, Option("--repair", help="Needs SILO_CLUSTER_TOKEN.")] = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Hash the cached files on this cluster. Exits 1 if damage remains."""
    here = open_root(root)
    here.bound()  # A mistyped root must not pass as one without damage.
    caches = [here.find(dataset, org)] if dataset else here.cached()
    with progress() as update:
        findings = [_check(here, cached, repair, update) for cached in caches]
    if json:
        print_json(findings)
    else:
        for found in findings:
            print(printable(f"{found.name}@{found.version}: {_summary(found)}"))
    if not findings:
        say(f"There is nothing cached in {here.path}.")
    if not all(found.sound for found in findings):
        say("Run `silo cache verify --repair` as the root's owner.")
        raise Exit(1)


def _check(root: "roots.Root", cached: "roots.Cached", repair: bool, update: Update) -> "Findings":
    from silo.cluster.cache import verify as checks
    from silo.cluster.cache.holds import holding
    from silo.cluster.cache.keeper import Keeper

    done, counting = 0, Lock()

    def advance(count: int) -> None:
        nonlocal done
        with counting:
            done += count
            update(str(cached.label), "checking", done, cached.label.bytes)

    keeper = Keeper(root) if repair else None
    with holding(cached, "a check"):
        found = checks.verify(cached, advance)
        if keeper and not found.sound:
            return checks.repair(keeper, cached, found, advance)
        return found


def _summary(found: "Findings") -> str:
    parts = ["its manifest is damaged"] if found.manifest_damaged else []
    for paths, what in ((found.damaged, "missing or changed"), (found.strays, "not part of it")):
        if paths:
            parts.append(f"{plural(len(paths), 'file')} {what} ({examples(paths)})")
    if found.repaired:
        parts.append(f"repaired, {size(found.bytes_fetched)} fetched")
    if found.strays_moved_to:
        parts.append(f"the others are now in {found.strays_moved_to}")
    return "; ".join(parts) or "intact"
