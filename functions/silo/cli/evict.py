"""`silo cache evict`."""

from typing import Annotated

from typer import Exit, Option

from silo.cli.options import Json, Root
from silo.cli.output import say, show_table
from silo.cli.roots import open_root
from silo.cli.units import amount
from silo.model.text import plural, size


def evict(
    free: Annotated[str, Option(help="Free at least this much, such as 500GB.")] = "0",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    root: Root = None,
    json: Json = False,
) -> None:
    """Evict the least recently used caches, down to the budgets. Needs SILO_CLUSTER_TOKEN."""
    from silo.cluster.cache.keeper import Keeper

    plan = Keeper(open_root(root)).room().trim(amount(free, "--free"), dry_run)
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
