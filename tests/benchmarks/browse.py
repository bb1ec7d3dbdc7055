"""How a folder's page and a version's summary grow from 100,000 files to a million.

python -m tests.benchmarks.browse
"""

import time
from unittest.mock import patch

from silo.service.catalog import browse
from silo.service.ingest import summary
from silo.store.chunks import Chunk, digest
from silo.store.manifest import Manifest, write_manifest


def measure(files):
    objects, reads = {}, []
    paths = (f"{'ab'[2 * n // files]}/{n:08}.jpg" for n in range(files))
    chunks = (Chunk(path, "file", 9, hash=digest(path.encode()), stored=9) for path in paths)
    name, _ = write_manifest(chunks, objects.__setitem__)
    manifest = Manifest(name, lambda name: reads.append(name) or objects[name])

    def page(folder, after=None):
        return lambda: browse.list_folder(None, "", folder, {"after": after, "limit": 500})

    jobs = {
        "top folder": page(""),
        "last page of a wide folder": page("b", f"b/{files - 500:08}.jpg"),
        "summary against a base": lambda: summary._count(manifest.chunks(), manifest, 1),
    }
    with patch.object(browse, "_manifest", lambda actor, id: manifest):
        for title, job in jobs.items():
            reads.clear()
            started = time.process_time()
            job()
            seconds = time.process_time() - started
            print(f"{files:>9,} files  {title:<27} {len(reads):>4} shards  {seconds:6.3f} CPU s")


if __name__ == "__main__":
    measure(100_000)
    measure(1_000_000)
