"""The writes that the table takes. Each is conditional.

`when` maps a field to its required value: None for unset, or a frozenset for any of several.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from silo.model.base import Record

Fields = Mapping[str, object]


@dataclass(frozen=True)
class Create:
    """Fails if the record exists."""

    record: Record


@dataclass(frozen=True)
class Replace:
    """Writes the record whole, over one that is absent or as `when` says."""

    record: Record
    when: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Update:
    """Fails if the record is absent. Setting a field to None removes it."""

    record: Record
    set: Fields = field(default_factory=dict)
    add: Mapping[str, int] = field(default_factory=dict)
    when: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Delete:
    """Fails on an absent record only if `when` asks for a value."""

    record: Record
    when: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """Changes nothing, but fails the transaction unless the record is there, as `when` says."""

    record: Record
    when: Fields = field(default_factory=dict)


Write = Create | Replace | Update | Delete | Check
