"""Which paths a version may hold: those that any POSIX disk can, inside one folder."""

import re

from silo.model.errors import Invalid

MAX_SEGMENT_BYTES = 255
MAX_PATH_BYTES = 1024
MAX_TARGET_BYTES = 4095

_SURROGATE = re.compile("[\ud800-\udfff]")


def path_for(key: str) -> str:
    """The path that a source's key gets: the key without its empty and `.` segments."""
    if key and fault(key) is None:
        return key
    path = "/".join(segment for segment in key.split("/") if segment not in ("", "."))
    if problem := fault(path):
        raise Invalid(f"{key!r} cannot be a file: it {problem}. Rename it, or use --exclude.")
    return path + "/" if key.endswith("/") else path


def fault(path: str) -> str | None:
    if not path:
        return "has no name"
    fenced = f"/{path.removesuffix('/')}/"
    if "/../" in fenced:
        return "holds '..'"
    if "//" in fenced or "/./" in fenced:
        return "has an empty segment"
    if "\0" in path or (not path.isascii() and _SURROGATE.search(path)):
        return "is not valid text"
    if len(path) * 4 > MAX_SEGMENT_BYTES and len(encoded := path.encode()) > MAX_SEGMENT_BYTES:
        if len(encoded) > MAX_PATH_BYTES:
            return f"is longer than {MAX_PATH_BYTES} bytes"
        if max(map(len, encoded.split(b"/"))) > MAX_SEGMENT_BYTES:
            return f"has a part longer than {MAX_SEGMENT_BYTES} bytes"
    return None


def leads_outside(path: str, target: str) -> bool:
    """Whether a link could. With `..` only at its start, other links cannot help it out."""
    segments = [segment for segment in target.split("/") if segment not in ("", ".")]
    climbs = segments.count("..")
    return target.startswith("/") or climbs > path.count("/") or ".." in segments[climbs:]
