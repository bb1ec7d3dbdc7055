"""Writes a large object a part at a time. It appears whole, or not at all."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import md5
from typing import Any
from urllib.parse import quote

from silo.aws.bucket import Folder

PART_BYTES = 16 << 20
UPLOADS = 4


@contextmanager
def writing(
    folder: Folder, name: str, media_type: str, save_as: str
) -> Iterator[Callable[[bytes], None]]:
    s3, filename = folder.client, quote(save_as)
    upload: dict[str, Any] = {"Bucket": folder.bucket, "Key": folder.prefix + name}
    upload["UploadId"] = s3.create_multipart_upload(
        **upload,
        ContentType=media_type,
        ContentDisposition=f"attachment; filename=\"{filename}\"; filename*=UTF-8''{filename}",
    )["UploadId"]
    parts: list[Future[Any]] = []
    buffer = bytearray()

    def put(number: int, data: bytes) -> dict[str, object]:
        checksum = b64encode(md5(data, usedforsecurity=False).digest()).decode()
        reply = s3.upload_part(**upload, PartNumber=number, Body=data, ContentMD5=checksum)
        return {"PartNumber": number, "ETag": reply["ETag"]}

    def end_part() -> None:
        if len(parts) >= UPLOADS:
            parts[-UPLOADS].result()
        parts.append(pool.submit(put, len(parts) + 1, bytes(buffer)))
        buffer.clear()

    def write(data: bytes) -> None:
        if len(buffer) >= PART_BYTES:
            end_part()
        buffer.extend(data)

    try:
        with ThreadPoolExecutor(UPLOADS) as pool:
            yield write
            end_part()
        done = [part.result() for part in parts]
        s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": done})
    except BaseException:
        s3.abort_multipart_upload(**upload)
        raise
