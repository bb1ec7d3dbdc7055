"""A folder in one of our own buckets."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from hashlib import md5
from typing import TYPE_CHECKING, Self

from botocore.exceptions import BotoCoreError, ClientError

from silo.model.errors import Damaged, Unavailable
from silo.store.manifest import verified
from silo.store.reader import Stream

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

LINK_SECONDS = 900


@dataclass(frozen=True)
class Folder:
    client: "S3Client"
    bucket: str
    prefix: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}/")

    def put(self, name: str, data: bytes) -> None:
        # Content-MD5 is the one checksum that every S3-compatible store checks.
        checksum = b64encode(md5(data, usedforsecurity=False).digest()).decode()
        self.client.put_object(
            Bucket=self.bucket, Key=self.prefix + name, Body=data, ContentMD5=checksum
        )

    def get(self, name: str) -> bytes:
        with self._explained(name):
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + name)["Body"].read()

    def get_by_hash(self, hash: str) -> bytes:
        return verified(hash, self.get)

    @contextmanager
    def open(self, name: str, start: int, end: int) -> Iterator[Stream]:
        with self._explained(name):
            reply = self.client.get_object(
                Bucket=self.bucket, Key=self.prefix + name, Range=f"bytes={start}-{end - 1}"
            )
            with closing(reply["Body"]) as body:
                yield body

    def names(self) -> Iterator[str]:
        pages = self.client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self.bucket, Prefix=self.prefix):
            yield from (item["Key"].removeprefix(self.prefix) for item in page.get("Contents", []))

    def delete(self, name: str) -> None:
        # One by one, since stores disagree on the checksum that DeleteObjects needs.
        self.client.delete_object(Bucket=self.bucket, Key=self.prefix + name)

    def link(self, name: str, only: tuple[int, int] | None = None) -> str:
        """A signed URL. With `only`, it works for that one Range header and no other."""
        params = {"Bucket": self.bucket, "Key": self.prefix + name}
        if only:
            params["Range"] = f"bytes={only[0]}-{only[1] - 1}"
        return self.client.generate_presigned_url("get_object", params, ExpiresIn=LINK_SECONDS)

    def put_link(self, name: str, size: int) -> str:
        """A signed URL that takes a body of just that size."""
        params = {"Bucket": self.bucket, "Key": self.prefix + name, "ContentLength": size}
        return self.client.generate_presigned_url("put_object", params, ExpiresIn=LINK_SECONDS)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            if error.response["Error"]["Code"] in ("NoSuchKey", "InvalidRange"):
                raise Damaged(f"{self.prefix}{name} is missing or cut short.") from error
            raise
        except BotoCoreError as error:
            raise Unavailable(f"Reading {self.prefix}{name} failed: {error}") from error
