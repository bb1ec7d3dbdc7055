"""Ids, names, and the DATASET references that people type."""

import os
import re
import unicodedata
from typing import NamedTuple

from silo.model.errors import Invalid

MAX_NAME = 128
_ID = re.compile(r"[a-z]{2,3}-[0-9a-f]{16}")


def new_id(prefix: str) -> str:
    return f"{prefix}-{os.urandom(8).hex()}"


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def checked_name(name: str, field: str = "name") -> str:
    name = tidy(name)
    if not 0 < len(name) <= MAX_NAME:
        raise Invalid(f"A name needs 1 to {MAX_NAME} characters.", field=field)
    if "/" in name or "@" in name or not name.isprintable():
        raise Invalid(f"Choose a name without '/', '@' or control codes: {name!r}.", field=field)
    if is_id(name):
        raise Invalid(f"{name!r} looks like an id. Choose another name.", field=field)
    return name


def default_name(location: str) -> str:
    """The last segment of a path or URL, made fit to be a name."""
    return location.rstrip("/").rpartition("/")[2].replace("@", "-")[:MAX_NAME]


class Ref(NamedTuple):
    """`[ORG/]NAME[@VERSION]`, where NAME may be an id."""

    org: str | None
    name: str
    version: int | None

    @classmethod
    def parse(cls, text: str) -> "Ref":
        match = re.fullmatch(r"(?:([^/@]+)/)?([^/@]+)(?:@v?([0-9]{1,9}))?", tidy(text))
        if not match:
            raise Invalid(
                f"{text!r} is not a dataset. Give an id, NAME or ORG/NAME, "
                "with an optional version such as @3.",
                field="dataset",
            )
        org, name, version = match.groups()
        return cls(org, name, None if version is None else int(version))
