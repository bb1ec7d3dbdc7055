"""Which part of a list is wanted."""

from typing import TypedDict

USUAL_PAGE, MAX_PAGE = 100, 500


class Paging(TypedDict):
    after: str | None
    limit: int
