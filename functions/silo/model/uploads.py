"""An upload in progress."""

from dataclasses import dataclass

from silo.model.datasets import DatasetInfo


@dataclass(frozen=True)
class UploadInfo:
    dataset: DatasetInfo
    parts: int
    """How many parts the service has been given. The upload goes on from there."""
    complete: bool
    base: DatasetInfo | None
    """The version whose chunks need not be sent again."""
