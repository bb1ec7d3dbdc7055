"""Reads one page of a bucket's listing, and the stamps that it gives to objects."""

from datetime import datetime
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from silo.model.errors import Invalid
from silo.sources.lanes import Page
from silo.store.parts import Entry

_ARCHIVES = {"GLACIER", "DEEP_ARCHIVE"}


def parse_page(body: bytes, prefix: str) -> Page:
    """Keys come back without `prefix`."""
    try:
        return _parse(ElementTree.fromstring(body), prefix)
    except UnicodeDecodeError as error:
        raise Invalid(f"The key {error.object!r} is not valid text. Rename it.") from error
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise Invalid(
            f"The endpoint did not answer as an S3 bucket does ({error}). Check it.",
            field="endpoint",
        ) from error


def etag_of(entry: Entry) -> str:
    return entry.stamp.rpartition(" ")[0]


def modified_ms(entry: Entry) -> int:
    return round(1000 * datetime.fromisoformat(entry.stamp.rpartition(" ")[2]).timestamp())


def _parse(root: ElementTree.Element, prefix: str) -> Page:
    top = _fields(root)
    entries, archived = [], set()
    for element in root.iterfind("{*}Contents"):
        item = _fields(element)
        key, size = item["Key"], int(item["Size"])
        if top.get("EncodingType") == "url":
            key = unquote_plus(key, errors="strict")
        if not key.startswith(prefix) or size < 0:
            raise ValueError(f"it listed {key!r}, outside the prefix or with no size")
        # Some stores give many objects one ETag, so the time is part of the stamp.
        stamp = item.get("ETag", "").strip('"') + " " + item["LastModified"]
        entries.append(Entry(key[len(prefix) :], size, stamp))
        if item.get("StorageClass") in _ARCHIVES and not _is_restored(element):
            archived.add(entries[-1].key)
    if "CommonPrefixes" in top:
        raise ValueError("it listed folders in place of their files")
    token = top.get("NextContinuationToken") or None
    if {"true": True, "false": False}[top["IsTruncated"].strip().lower()]:
        if token is None:
            raise ValueError("it cut the listing short with no continuation token")
        return Page(entries, token, frozenset(archived))
    return Page(entries, None, frozenset(archived))


def _is_restored(element: ElementTree.Element) -> bool:
    return element.find("{*}RestoreStatus/{*}RestoreExpiryDate") is not None


def _fields(element: ElementTree.Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}
