"""A version made by preparing another."""

from dataclasses import dataclass
from typing import Any, Literal

from silo.model.messages import Message, Prepare
from silo.model.origin import Origin

MAX_TOKENIZER_BYTES = 128 << 20
LINEAGE_PATH = ".silo/lineage.json"
"""Hidden, so that loaders do not take it for data."""


class PlanPreparation(Message, frozen=True):
    QUEUE = "prepare"

    version: str


class PreparedSource(Origin, kw_only=True, frozen=True, tag="prepared"):
    """Two that are equal give the same samples."""

    WORK = Prepare

    parent: str
    """The id of the version that it was made from."""
    parent_name: str
    config: str
    """The hash of the config, which waits in the organisation's work folder."""
    tokenizer: str
    """The hash of the tokenizer's files, which wait among the organisation's uploads."""

    @property
    def location(self) -> str:
        return f"a preparation of {self.parent_name}"

    def planner(self, version: str) -> Message:
        return PlanPreparation(version)


@dataclass(frozen=True)
class Stretch:
    """Text whose tokens all have the same masks."""

    text: str
    kind: Literal["trained", "untrained", "dropped"]
    hidden: bool = False


@dataclass(frozen=True)
class SampleText:
    folder: str
    tokens: int
    trained: int
    stretches: list[Stretch]


@dataclass(frozen=True)
class Lineage:
    """What a prepared version was made from, and how it came out."""

    parent: str
    """As NAME@VERSION."""
    parent_version_id: str
    tokenizer: str
    tokenizer_hash: str
    config: dict[str, Any]
    statistics: dict[str, Any]
    samples: list[SampleText]
    """The first few, before shuffling. Of dropped text, only the length is kept."""
