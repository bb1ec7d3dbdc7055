"""Runs seeds of the simulation: `python -m tests.faults.simulation FIRST [COUNT] [--trace]`."""

import argparse
import sys
import time
import traceback
from collections import Counter

from tests.faults.simulation.promises import Broken
from tests.faults.simulation.story import simulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("count", type=int, nargs="?", default=1)
parser.add_argument("--trace", action="store_true", help="print every request and fault")
given = parser.parse_args()

totals, failed = Counter(), []
for seed in range(given.first, given.first + given.count):
    try:
        totals += simulate(seed, print if given.trace else None)
    except Broken as broken:
        failed.append(seed)
        print(f"Seed {seed} breaks the promise that {broken}", flush=True)
        if broken.__cause__:
            traceback.print_exception(broken.__cause__, limit=-4)
for name, count in sorted(totals.items()):
    print(f"{count:12,}  {name}")
print(f"{given.count} seeds, {len(failed)} failed, {time.process_time():.0f} s of CPU")
sys.exit(bool(failed))
