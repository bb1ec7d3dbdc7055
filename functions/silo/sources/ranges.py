"""Asking for a piece of a file over HTTP, and making sure that just that came back."""

from silo.model.errors import Invalid, Unavailable
from silo.sources.base import Reply
from silo.store.parts import Piece


def range_header(piece: Piece) -> dict[str, str]:
    return {"Range": f"bytes={_span(piece)}"} if piece.length < piece.entry.size else {}


def check_range(reply: Reply, piece: Piece) -> None:
    key, size = piece.entry.key, piece.entry.size
    if piece.length < size and reply.headers.get("Content-Range") != f"bytes {_span(piece)}/{size}":
        raise Invalid(
            f"The source did not send the range of {key!r} that was asked for. Download the "
            "files and use `silo dataset upload`, or leave it out with --exclude."
        )
    if len(reply.body) != piece.length:
        raise Unavailable(f"The source sent the wrong number of bytes for {key!r}.")


def _span(piece: Piece) -> str:
    return f"{piece.offset}-{piece.offset + piece.length - 1}"
