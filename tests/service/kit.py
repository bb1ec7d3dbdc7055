"""What the tests of the service, the API and the console share."""

import boto3

from silo.store.folder import LocalFolder
from tests.support.trees import write_tree


def whole_table():
    return boto3.client("dynamodb").scan(TableName="silo")["Items"]


def store_result(service, folder, **about):
    """The result of a run `r1`, with one file."""
    run = dict.fromkeys(("run", "origin", "experiment", "user"), "r1") | about
    service.operator.results.push(LocalFolder(write_tree(folder, {"model/w": b"1"})), run)
    service.drain()
