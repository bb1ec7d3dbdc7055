"""Fuzzes our readers with atheris, which is not a dependency. From a clone, with it installed:

python -m tests.faults.fuzz -max_total_time=300
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import atheris
import zstandard

with atheris.instrument_imports(include=["silo"]):
    from silo.model.errors import SiloError
    from silo.sources.pages import parse_page
    from tests.faults import hostile
    from tests.faults.simulation.scheduler import at_once

ThreadPoolExecutor.submit = at_once  # Starting threads would take most of the time.


PAGE = (
    b"<R><IsTruncated>false</IsTruncated><EncodingType>url</EncodingType><Contents><Key>a</Key>"
    b"<Size>1</Size><ETag>e</ETag><LastModified>2026-01-01T00:00:00Z</LastModified></Contents></R>"
)
INDEX = hostile.Forged()[hostile.Forged().name]


def lines(data):
    hostile.read_in_memory(silo := hostile.Forged(data))
    hostile.write_to_disk(silo)


def listing(data):
    with suppress(SiloError):
        parse_page(data, "")


READERS = [
    (hostile.SOUND, lines),
    (hostile.PACK, lambda data: hostile.read_in_memory(hostile.Forged(pack=data))),
    (zstandard.compress(hostile.SOUND), lambda d: hostile.read_in_memory(hostile.Forged(shard=d))),
    (INDEX, lambda data: hostile.read_in_memory(hostile.Forged(index=lambda sound: data))),
    (PAGE, listing),
]


def one_input(data):
    """The first byte picks the reader."""
    if data:
        READERS[data[0] % len(READERS)][1](data[1:])


with tempfile.TemporaryDirectory() as corpus:
    for number, (sound, _) in enumerate(READERS):
        Path(corpus, str(number)).write_bytes(bytes([number]) + sound)
    atheris.Setup([*sys.argv, "-rss_limit_mb=1024", corpus], one_input)
    atheris.Fuzz()
