"""Words and numbers for messages."""

from collections.abc import Sequence


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.4g} TB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def examples(names: Sequence[str], total: int | None = None, most: int = 5) -> str:
    shown = names[:most]
    rest = (total or len(names)) - len(shown)
    return ", ".join(map(repr, shown)) + (f" and {rest:,} more" if rest else "")


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
