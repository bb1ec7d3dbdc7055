"""A silo in a dictionary."""

import io
from contextlib import contextmanager

from silo.store.chunks import Chunk
from silo.store.manifest import Manifest, write_manifest
from silo.store.writer import PackWriter


class Memory(dict):
    gap = 0

    def store(self, objects):
        with PackWriter(self.__setitem__) as writer:
            for path, data in sorted(objects.items()):
                writer.add_range(Chunk(path, "file", len(data)), data, {})
        self.bytes_read = 0
        return Manifest(write_manifest(writer.chunks, self.__setitem__)[0], self.__getitem__)

    def expect(self, spans):
        pass

    @contextmanager
    def open(self, span):
        self.bytes_read += span.end - span.start
        yield io.BytesIO(self[span.pack][span.start : span.end])
