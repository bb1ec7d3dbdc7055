"""A version made by preparing another."""

from silo.model.messages import Prepare
from silo.model.origin import Origin


class PreparedSource(Origin, kw_only=True, frozen=True, tag="prepared"):
    WORK = Prepare

    parent: str
    """The id of the version that it was made from."""
