"""Which part of a list is wanted."""

from typing import TypedDict

MAX_PAGE = 500


class Paging(TypedDict):
    after: str | None
    limit: int
