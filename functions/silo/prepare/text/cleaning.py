"""Repairs text before it is tokenised."""

import re
from collections.abc import Callable

from silo.prepare.config import Config

Clean = Callable[[str], str]

_SUSPECT = re.compile(r"[^\t\n\f -%'-~]")
"""ftfy changes no line that is plain ASCII without an ampersand."""
_ENTITY = re.compile(r"&#?\w+;")
_WIKITEXT_SPACING = [
    ("s '", "s'"),
    *[(f" @{mark}@ ", mark) for mark in "-,."],
    *[(f" {mark} ", f"{mark} ") for mark in ":;.!?,"],
]
_WIKITEXT_PAIRS = [
    re.compile(f"{re.escape(left)}[^{re.escape(right)}]*({re.escape(right)})?")
    for left, right in ("()", "[]", "{}", '""', "''")
]
_WIKITEXT_REST = [
    *[(" ".join("=" * count), "=" * count) for count in (4, 3, 2)],
    (" ° ", "°"),
    (" \n", "\n"),
    ("\n ", "\n"),
    (" N ", " 1 "),
    (" 's", "'s"),
]


def cleaner(config: Config) -> Clean | None:
    fix = _fixer(config) if config.use_ftfy else None
    if config.wikitext_detokenize:
        return (lambda text: _detokenize(fix(text))) if fix else _detokenize
    return fix


def _fixer(config: Config) -> Clean:
    """Equal to `ftfy.fix_text`, but spends time only on the lines that could change."""
    import ftfy

    plain = ftfy.TextFixerConfig(normalization=config.ftfy_normalizer, explain=False)
    in_html = plain._replace(unescape_html=False)

    def fix(text: str) -> str:
        parts: list[str] = []
        done, tag = 0, text.find("<")
        while found := _SUSPECT.search(text, done):
            start = text.rfind("\n", 0, found.start()) + 1
            end = text.find("\n", found.start()) + 1 or len(text)
            line = text[start:end]
            if _SUSPECT.search(line.replace("&", "")) or _ENTITY.search(line):
                # ftfy leaves entities alone from the first line that looks like HTML.
                line = ftfy.fix_text(line, in_html if 0 <= tag < start else plain)
            parts += text[done:start], line
            done = end
        return "".join([*parts, text[done:]])

    return fix


def _detokenize(text: str) -> str:
    for spaced, tight in _WIKITEXT_SPACING:
        text = text.replace(spaced, tight)
    for pair in _WIKITEXT_PAIRS:
        text = pair.sub(lambda m: m[0][0] + m[0][1:-1].strip() + m[1] if m[1] else m[0], text)
    for spaced, tight in _WIKITEXT_REST:
        text = text.replace(spaced, tight)
    return text
