"""A few seeds of the simulation, and bugs planted to show that it has teeth."""

from collections import Counter

import pytest

from silo.aws.table import Table
from silo.aws.writes import Create, Replace
from silo.model.datasets import Part
from silo.service.catalog import collect
from silo.service.ingest import split_files
from tests.faults.simulation import iam
from tests.faults.simulation.promises import Broken
from tests.faults.simulation.story import simulate
from tests.faults.simulation.weather import RATES


def test_every_promise_holds_through_every_kind_of_fault():
    seen = sum(map(simulate, range(25)), Counter())
    outcomes = ("stored", "unchanged", "failed", "cancelled", "collected objects", "fill")
    assert seen.keys() >= {*RATES, *outcomes, "upload", "retry", "delete", "restore"}


def test_a_seed_repeats_exactly():
    first, second = [], []
    simulate(1, first.append)
    simulate(1, second.append)
    assert first == second != []


def count_a_part_twice(patch):
    write = Table.write

    def careless(table, *writes):
        is_part = isinstance(writes[0], Create) and isinstance(writes[0].record, Part)
        return write(table, Replace(writes[0].record) if is_part else writes[0], *writes[1:])

    patch.setattr(Table, "write", careless)


def collect_what_a_retry_needs(patch):
    patch.setattr(collect._Collection, "_packs_for_retry", lambda collection, version: set())


def trust_a_split_file(patch):
    patch.setattr(split_files, "_matches", lambda *given: True)


def forget_a_permission(patch):
    patch.delitem(iam.GRANTS["copy"], "sqs:ChangeMessageVisibility")


@pytest.mark.parametrize(
    ("plant", "promise"),
    [
        (count_a_part_twice, "fails fairly"),
        (collect_what_a_retry_needs, "has its packs/"),
        (trust_a_split_file, "byte-exact"),
        (forget_a_permission, "the role of copy"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, promise):
    plant(monkeypatch)
    with pytest.raises(Broken, match=promise):
        list(map(simulate, range(100)))
