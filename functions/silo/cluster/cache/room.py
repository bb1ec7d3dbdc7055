"""Budgets and eviction. Choosing what goes is kept apart from deleting it."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from silo.client.agents import AgentApi
from silo.cluster.cache import removal, usage
from silo.cluster.cache.claim import EXPIRY_SECONDS, claim, is_claimed
from silo.cluster.cache.holds import holders, last_used
from silo.cluster.cache.root import Cached, Root
from silo.cluster.cache.usage import Usage
from silo.model.clusters import CacheInfo, Orders, Withdrawal
from silo.model.errors import Conflict, NotFound, SiloError
from silo.model.text import plural, size

PROMISE = "promised.json"


@dataclass(frozen=True)
class Victim:
    name: str
    dataset: str
    version: int
    version_id: str | None
    """None for a download that was abandoned."""
    bytes: int
    inodes: int

    @property
    def usage(self) -> Usage:
        return Usage(self.bytes, self.inodes)


@dataclass
class Plan:
    short: Usage
    """What is still lacking once the victims are gone."""
    victims: list[Victim] = field(default_factory=list)
    staying: list[tuple[Cached, str]] = field(default_factory=list)

    def take(self, victim: Victim) -> None:
        self.victims.append(victim)
        self.short -= victim.usage


@dataclass(frozen=True)
class Room:
    root: Root
    service: AgentApi
    orders: Orders

    def make(
        self,
        cache: CacheInfo,
        whole: Usage,
        donor: Cached | None,
        shared: Usage,
        waiting: Callable[[str], None],
    ) -> None:
        """Evicts until the fill fits, and promises it the room. `shared` is what `donor` saves."""
        staging = self.root.staging(cache.dataset, cache.version)
        with claim(self.root.path / ".room", waiting):
            need, spare = whole - shared, donor  # The saving holds only while it is spared.
            refused = set[Victim]()
            while short := self._short(need, staging):
                plan = self._plan(short, refused, spare)
                if not plan.short:
                    refused |= {victim for victim in plan.victims if not self._evict(victim)}
                elif spare:
                    need, spare = whole, None
                else:
                    raise SiloError(self._explain(cache, need, plan))
            (staging / PROMISE).write_bytes(msgspec.json.encode(need))

    def trim(self, more_bytes: int = 0, dry_run: bool = False) -> Plan:
        """Evicts down to the budgets, and at least `more_bytes`, as far as it can."""
        with claim(self.root.path / ".room", lambda holder: None):
            over = self._short(Usage(), None)
            plan = self._plan(Usage(max(over.bytes, more_bytes), over.inodes), (), None)
            if dry_run:
                return plan
            for victim in list(plan.victims):
                if not self._evict(victim):
                    plan.victims.remove(victim)
                    plan.short += victim.usage
            return plan

    def _short(self, need: Usage, own: Path | None) -> Usage:
        """What the budgets or the disk lack for `need`, of which the fill in `own` has a part."""
        cluster, space = self.orders.cluster, os.statvfs(self.root.path)
        used = need
        coming = need - usage.written(own) if own else need
        for staging, active in self._unfinished():
            if staging != own:
                there = usage.written(staging)
                rest = _promised(staging) - there if active else Usage()
                used, coming = used + there + rest, coming + rest
        free = Usage(
            space.f_bavail * space.f_frsize, space.f_favail if space.f_files else coming.inodes
        )
        if cluster.max_bytes or cluster.max_inodes:
            used += usage.total(self.root)
        over = used - Usage(cluster.max_bytes or used.bytes, cluster.max_inodes or used.inodes)
        return over + (coming - free - over)  # The larger of the two, since Usage stops at zero.

    def _unfinished(self) -> Iterator[tuple[Path, bool]]:
        """Each fill's folder, and whether someone is still at work on it."""
        for staging in self.root.datasets.glob("*/.fill-[0-9]*"):
            yield staging, is_claimed(self.root.claims(*_place(staging)))

    def _plan(self, short: Usage, refused: Collection[Victim], spare: Cached | None) -> Plan:
        plan, passed = Plan(short), {(victim.dataset, victim.version) for victim in refused}
        for staging, active in self._unfinished():
            if plan.short and not active and (place := _place(staging)) not in passed:
                there = usage.written(staging)
                plan.take(Victim("an unfinished download", *place, None, there.bytes, there.inodes))
        pinned = {cache.version_id for cache in self.orders.wanted if cache.pinned}
        trees = sorted(self.root.trees(), key=lambda tree: (last_used(tree), tree.label.version))
        left = usage.by_dataset(trees)
        for tree in trees:
            label = tree.label
            if not plan.short:
                break
            if held := holders(tree.folder, running_only=tree.withdrawn):
                plan.staying.append((tree, f"is held by {', '.join(held[:3])}"))
            elif label.version_id in pinned:
                plan.staying.append((tree, "is pinned"))
            elif tree != spare and (label.dataset, label.version) not in passed:
                before = usage.measure(left[label.dataset])
                left[label.dataset].remove(tree)
                freed = before - usage.measure(left[label.dataset])
                which = (label.dataset, label.version, label.version_id)
                plan.take(Victim(str(label), *which, freed.bytes, freed.inodes))
        return plan

    def _evict(self, victim: Victim) -> bool:
        """False if it turns out to be busy, held, pinned, or unknown to the service."""
        root, place = self.root, (victim.dataset, victim.version)
        patience = time.monotonic() + EXPIRY_SECONDS + 1

        def waiting(holder: str) -> None:
            if is_claimed(root.claims(*place)) or time.monotonic() > patience:
                raise Conflict(f"{holder} is working on it.")

        with suppress(Conflict, NotFound), claim(root.claims(*place), waiting):
            if victim.version_id is None:
                removal.discard(root.staging(*place))
                return True
            which = Withdrawal(*place, victim.version_id)
            if (tree := root.get(*place)) and not self._withdraw(tree, which):
                return False
            if removal.remove(root, which):
                self.service.removed(which)
                return True
        return False

    def _withdraw(self, tree: Cached, which: Withdrawal) -> bool:
        removal.mark(tree)
        agreed = False
        try:
            if not holders(tree.folder):
                self.service.evict(which)
                agreed = True
        finally:
            if not agreed:
                removal.unmark(tree)
        return agreed

    def _explain(self, cache: CacheInfo, need: Usage, plan: Plan) -> str:
        cluster, space = self.orders.cluster, os.statvfs(self.root.path)
        if plan.short.bytes:
            budget = f", the budget is {size(cluster.max_bytes)}" if cluster.max_bytes else ""
            free = size(space.f_bavail * space.f_frsize)
            needs, short = size(need.bytes), size(plan.short.bytes)
        else:
            budget = f", the budget is {cluster.max_inodes:,}" if cluster.max_inodes else ""
            free = f"{space.f_favail:,}"
            needs, short = plural(need.inodes, "inode"), f"{plan.short.inodes:,}"
        return (
            f"No room in {self.root.path}: {cache.label} needs {needs}. The disk has {free} free"
            f"{budget}, and evicting all that can go would leave it {short} short. "
            f"{self._in_the_way(cache, plan)}Make room or raise the budget, and ask again."
        )

    def _in_the_way(self, cache: CacheInfo, plan: Plan) -> str:
        """Whoever may read this cache sees the message, so it names nothing more private."""
        has_outside_readers = cache.access == "public" and self.orders.cluster.shared
        own = [f"{t.label} {why}. " for t, why in plan.staying if t.label.org_id == cache.org_id]
        named = [] if has_outside_readers else own[:5]
        if others := len(plan.staying) - len(named):
            named.append(f"{plural(others, 'other cache')} cannot go: held or pinned. ")
        return "".join(named)


def _place(staging: Path) -> tuple[str, int]:
    return staging.parent.name, int(staging.name.rpartition("-")[2])


def _promised(staging: Path) -> Usage:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((staging / PROMISE).read_bytes(), type=Usage)
    return Usage()
