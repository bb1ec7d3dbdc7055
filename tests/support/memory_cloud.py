"""The table, buckets and queues in dictionaries, for tests that take thousands of steps."""

import io
import threading
from types import SimpleNamespace

from botocore.exceptions import ClientError
from msgspec.structs import asdict, replace

from silo.aws.cloud import Cloud
from silo.aws.items import key_prefix
from silo.aws.settings import Settings
from silo.aws.table import Table
from silo.aws.writes import Check, Create, Delete, Replace, Update
from silo.model.base import Page


class MemoryCloud(Cloud):
    """Calls `pause` before each request of the main thread, so that others can get in between."""

    def __init__(self):
        self.settings = Settings(table="silo", bucket="silo", work_bucket="work")
        self.pause = lambda: None
        self.table, self._s3 = _Table(self._paused), _S3(self._paused)
        self.queues = SimpleNamespace(send=lambda *messages: None)
        self.bus = SimpleNamespace(publish=lambda event: None)

    def _paused(self):
        if threading.current_thread() is threading.main_thread():
            self.pause()


def _key(kind, fields):
    return tuple(template.format_map(fields) for template in kind.KEY)


class _Table(Table):
    def __init__(self, pause):
        self._pause, self._records = pause, {}

    def get(self, kind, /, **key):
        self._pause()
        return self._records.get(_key(kind, key))

    def get_many(self, kind, keys):
        return [record for key in list(keys) if (record := self.get(kind, **key))]

    def page(self, kind, /, *, backwards=False, prefix="", **key):
        self._pause()
        partition, start = kind.KEY[0].format_map(key), key_prefix(kind.KEY[1], key) + prefix
        keys = [k for k in self._records if k[0] == partition and k[1].startswith(start)]
        return Page([self._records[k] for k in sorted(keys, reverse=backwards)])

    def due(self, kind, until):
        return [r for r in self._records.values() if type(r) is kind and r.due and r.due <= until]

    def write(self, *writes):
        self._pause()
        keyed = {_key(type(write.record), asdict(write.record)): write for write in writes}
        assert len(keyed) == len(writes), "a transaction names each item once"
        if not all(_holds(write, self._records.get(key)) for key, write in keyed.items()):
            return False
        for key, write in keyed.items():
            match write:
                case Create() | Replace():
                    self._records[key] = write.record
                case Delete():
                    self._records.pop(key, None)
                case Update():
                    found = self._records[key]
                    sums = {name: getattr(found, name) + n for name, n in write.add.items()}
                    self._records[key] = replace(found, **write.set, **sums)
        return True


def _holds(write, found):
    if isinstance(write, Create):
        return found is None
    if found is None and isinstance(write, Update | Check | Replace):
        return isinstance(write, Replace)
    return all(
        getattr(found, name, None) in (wanted if isinstance(wanted, frozenset) else [wanted])
        for name, wanted in write.when.items()
    )


class _S3:
    def __init__(self, pause):
        self._pause, self._objects = pause, {}

    def put_object(self, **request):
        self._pause()
        self._objects[request["Key"]] = request["Body"]

    def delete_object(self, **request):
        self._pause()
        self._objects.pop(request["Key"], None)

    def get_object(self, **request):
        self._pause()
        if request["Key"] not in self._objects:
            raise ClientError({"Error": {"Code": "NoSuchKey"}}, "GetObject")
        return {"Body": io.BytesIO(self._objects[request["Key"]])}

    def get_paginator(self, operation):
        return self

    def paginate(self, **request):
        self._pause()
        keys = sorted(key for key in self._objects if key.startswith(request["Prefix"]))
        return [{"Contents": [{"Key": key} for key in keys]}]
