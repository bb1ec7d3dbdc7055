"""Sizes as people type them."""

import math
import re

from silo.model.errors import Invalid

_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]+)?) *(?:([kmgtp])(i?))?b?", re.IGNORECASE)


def amount(text: str, option: str) -> int:
    """500GB, 1.5T and 2TiB are all sizes. 5M is also five million inodes."""
    match = _SIZE.fullmatch(text.strip().removesuffix("/s"))
    if not match:
        raise Invalid(f"{option} takes an amount such as 500GB, 2TiB or 5M, not {text!r}.")
    number, prefix, binary = match.groups()
    power = " kmgtp".index((prefix or " ").lower())
    return round(float(number) * math.pow(1024 if binary else 1000, power))
