"""Fills a service with many datasets and files, and counts what a page reads."""

import time
from urllib.parse import parse_qsl, urlsplit

import boto3
from msgspec.structs import replace

from silo.aws.items import to_item
from silo.aws.writes import Update
from silo.model.clusters import Cache
from silo.model.datasets import Dataset, Version
from silo.model.names import new_id
from silo.service.catalog import datasets
from silo.service.fleet import clusters
from silo.store.chunks import Chunk, digest
from silo.store.flow import batched
from silo.store.manifest import write_manifest


def add_datasets(service, like, numbers):
    """Copies of a stored dataset's records, each cached where that one is."""
    table = service.cloud.table
    dataset, version = table.get(Dataset, id=like.id), table.get(Version, id=like.version_id)
    [cluster] = clusters.all_of(service.cloud, dataset.org)
    [cache] = table.query(Cache, cluster=cluster.id, dataset=like.id)

    def records():
        for number in numbers:
            id, version_id = new_id("ds"), new_id("ver")
            name = f"set-{number:05}"
            yield (copy := replace(dataset, id=id, name=name, latest=version_id, stored=version_id))
            yield datasets.own_name(copy)
            yield replace(version, id=version_id, dataset=id)
            yield replace(cache, dataset=id, version=version_id)

    client = boto3.client("dynamodb")
    for batch in batched(records(), 25):
        puts = [{"PutRequest": {"Item": to_item(record)}} for record in batch]
        client.batch_write_item(RequestItems={"silo": puts})


def give_files(service, dataset, count):
    paths = (f"images/{number:08}.jpg" for number in range(count))
    chunks = (Chunk(path, "file", 9, hash=digest(path.encode()), stored=9) for path in paths)
    name, _ = write_manifest(chunks, service.cloud.manifests(dataset.id).put)
    version = service.cloud.table.get(Version, id=dataset.version_id)
    service.cloud.table.write(Update(version, set={"manifest": name, "files": count}))


class Measured:
    def __init__(self, service, visitor, dataset):
        own, self._service = f"/datasets/{dataset.id}", service
        self.pages = ["/datasets", "/datasets?q=set-0001", own, f"{own}/files?folder=images"]
        self.pages += [f"{own}/versions", f"/cache?dataset={dataset.id}", "/clusters/gpu"]
        self._cookies = ["=".join(pair) for pair in visitor.http.cookies.items()]
        self._records = []
        events = service.cloud.table._client.meta.events
        events.register("after-call.dynamodb", self._note)

    def reads(self, page):
        """The number of requests to the table, and of the records that they brought."""
        self._records.clear()
        self._get(page)
        return len(self._records), sum(self._records)

    def seconds(self, page):
        """The function's own CPU time, without that of the table's stand-in."""
        started = time.thread_time()
        self._get(page)
        return time.thread_time() - started

    def _note(self, parsed, **_):
        batch = parsed.get("Responses", {}).get("silo", parsed.get("Items", [None]))
        self._records.append(len(batch))

    def _get(self, page):
        url = urlsplit(page)
        event = {
            "rawPath": url.path,
            "queryStringParameters": dict(parse_qsl(url.query)),
            "headers": {"host": urlsplit(self._service.url).netloc},
            "cookies": self._cookies,
            "requestContext": {"stage": "$default", "http": {"method": "GET"}},
        }
        assert self._service.invoke("api", event)["statusCode"] == 200
