"""Include and exclude patterns."""

import fnmatch
import re
from collections.abc import Callable, Container, Sequence


def selector(
    include: Sequence[str], exclude: Sequence[str] = (), exact: Container[str] = ()
) -> Callable[[str], bool]:
    """Patterns match whole relative paths. `*` crosses folders; `dir` or `dir/` is all below `dir`.

    An exclusion that is in `exact` matches only itself.
    """
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude take a list of patterns, not one string.")
    wanted, unwanted = _compile(include or ["*"]), _compile(exclude, exact)
    return lambda path: bool(wanted.match(path)) and not unwanted.match(path)


def _compile(patterns: Sequence[str], exact: Container[str] = ()) -> re.Pattern[str]:
    forms = {re.escape(typed) + r"\Z" for typed in patterns}  # A name may hold brackets.
    for typed in patterns:
        if typed not in exact:
            forms.update(map(fnmatch.translate, _meanings(typed.strip())))
    return re.compile("|".join(sorted(forms)) or "(?!)")


def _meanings(typed: str) -> set[str]:
    pattern = typed + "*" if typed.endswith("/") else typed
    globs = {pattern, pattern.removeprefix("./").lstrip("/")}
    # `*/.git` names folders as much as `.git` does, but `*.parquet` names only files.
    if not re.search(r"[*?\[][^/]*\Z", pattern):
        globs |= {f"{glob}/*" for glob in globs}
    return globs | {glob.replace("**/", "") for glob in globs}  # It may stand for no folder at all.
