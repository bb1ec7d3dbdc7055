"""Include and exclude patterns."""

import fnmatch
import re
from collections.abc import Callable, Sequence


def selector(include: Sequence[str], exclude: Sequence[str] = ()) -> Callable[[str], bool]:
    """Patterns match whole relative paths. `*` crosses folders; `dir/` is all below `dir`."""
    wanted, unwanted = _compile(include or ["*"]), _compile(exclude)
    return lambda path: bool(wanted.match(path)) and not unwanted.match(path)


def _compile(patterns: Sequence[str]) -> re.Pattern[str]:
    forms = set()
    for typed in patterns:
        pattern = typed.strip().removeprefix("./")
        pattern += "*" if pattern.endswith("/") else ""
        # `**/` also stands for no folder at all, and a name with brackets matches itself.
        forms |= {fnmatch.translate(pattern), fnmatch.translate(pattern.replace("**/", ""))}
        forms.add(re.escape(typed) + r"\Z")
    return re.compile("|".join(sorted(forms)) or "(?!)")
