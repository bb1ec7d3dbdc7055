"""`silo cache verify` and `evict`, which work on this cluster's disk."""

from threading import Lock
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from silo.cli.app import Json, Org, Root, group
from silo.cli.output import print_json, say, show_table
from silo.cli.progress import Update, progress
from silo.cli.units import amount
from silo.model.text import examples, plural, printable, size

if TYPE_CHECKING:
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.verify import Findings


@group("cache").command()
def verify(
    dataset: Annotated[str | None, Argument(help="Without one, every cache here.")] = None,
    repair: Annotated[bool, Option("--repair", help="Needs SILO_CLUSTER_TOKEN.")] = False,
    root: Root = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Hash the cached files on this cluster. Exits 1 if damage remains."""
    from silo.cluster.cache import root as roots

    here = roots.Root.at(root)
    here.bound()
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


@group("cache").command()
def evict(
    free: Annotated[str, Option(help="Free at least this much, such as 500GB.")] = "0",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    root: Root = None,
    json: Json = False,
) -> None:
    """Evict the least recently used caches, down to the budgets. Needs SILO_CLUSTER_TOKEN."""
    from silo.cluster.cache import root as roots
    from silo.cluster.cache.keeper import Keeper

    plan = Keeper(roots.Root.at(root)).room().trim(amount(free, "--free"), dry_run)
    show_table(
        plan.victims,
        {
            "WOULD EVICT" if dry_run else "EVICTED": lambda victim: victim.name,
            "SIZE": lambda victim: size(victim.bytes),
            "INODES": lambda victim: f"{victim.inodes:,}",
        },
        json=json,
        empty="Nothing can be evicted." if plan.short else "Nothing needs to be evicted.",
    )
    for tree, reason in plan.staying:
        say(f"{tree.label} {reason}.")
    if plan.short:
        say(f"Still to find: {size(plan.short.bytes)}, {plural(plan.short.inodes, 'inode')}.")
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
        return (
            checks.repair(keeper, cached, found, advance) if keeper and not found.sound else found
        )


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
