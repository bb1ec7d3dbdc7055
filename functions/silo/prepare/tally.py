"""Accounts for every record. Tallies add up, so units can be counted apart."""

from collections import Counter

from msgspec import Struct, field

EXAMPLES = 3


class Skip(Exception):
    """A sound record that yields no sample."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


class BadRecord(Exception):
    """A record that is wrong. It fails the run unless skipping was asked for."""

    reason = "bad record"


class Unreadable(BadRecord):
    """A record that cannot even be decoded."""

    reason = "unreadable"


class Incomplete(Unreadable):
    """A field that the hook needs is absent or null."""

    reason = "a missing field"


class Place(Struct, frozen=True, array_like=True, gc=False):
    """Where a record is. A unit that starts within a file can count lines only from there."""

    path: str
    number: int
    noun: str = "line"
    after_byte: int = 0


RawRecord = tuple[Place, object, int]
"""Where it is, its value or an `Unreadable`, and about how many bytes it took."""


class Remark(Struct):
    """How many records something happened to, and the first few of them."""

    count: int = 0
    examples: list[tuple[Place, str]] = []


class Tally(Struct):
    counts: dict[str, int] = field(default_factory=Counter)
    skipped: dict[str, Remark] = {}
    warnings: dict[str, Remark] = {}
    field_names: set[str] = set()
    """Those of `read_hook_kwargs` that some record had."""
    region_names: set[str] = set()
    """Those that some record had, and that are or resemble one in the config's mask maps."""

    @property
    def lost(self) -> int:
        return sum(remark.count for remark in self.skipped.values())

    def skip(self, reason: str, place: Place, detail: str = "") -> None:
        _merge(self.skipped, reason, Remark(1, [(place, detail)]))

    def warn(self, reason: str, place: Place) -> None:
        _merge(self.warnings, reason, Remark(1, [(place, "")]))

    def add(self, other: "Tally") -> None:
        for name, count in other.counts.items():
            self.counts[name] = self.counts.get(name, 0) + count
        for mine, theirs in ((self.skipped, other.skipped), (self.warnings, other.warnings)):
            for reason, remark in theirs.items():
                _merge(mine, reason, remark)
        self.field_names |= other.field_names
        self.region_names |= other.region_names


def _merge(remarks: dict[str, Remark], reason: str, more: Remark) -> None:
    remark = remarks.setdefault(reason, Remark())
    remark.count += more.count
    remark.examples += more.examples[: EXAMPLES - len(remark.examples)]
