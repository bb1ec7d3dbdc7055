"""What makes a run of chunks a whole tree. Both the sealer and every reader check it."""

from collections.abc import Iterable, Iterator

from silo.model.datasets import MAX_BYTES
from silo.model.errors import Damaged, Invalid
from silo.store.chunks import CHUNK_BYTES, Chunk
from silo.store.paths import MAX_PATH_BYTES, MAX_TARGET_BYTES, fault, leads_outside


def checked(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Passes on chunks that are in order, leave no hole and fit in one folder together."""
    last = Chunk("", "dir", 0)
    # Files whose path starts the present one: `labels.csv` sorts between `labels` and `labels/0`.
    prefixes: list[Chunk] = []
    for chunk in chunks:
        if chunk.path != last.path:
            _check_start(last, chunk)
            while prefixes and not chunk.path.startswith(prefixes[-1].path):
                prefixes.pop()
            if prefixes and chunk.path[len(prefixes[-1].path)] == "/":
                raise _clash(prefixes[-1], chunk, "need a file and a folder of the same name")
            if chunk.kind != "dir":
                prefixes.append(chunk)
        elif chunk.kind == last.kind == "dir":
            continue
        elif chunk.offset <= last.offset:
            raise _clash(last, chunk, f"would both be stored as {chunk.path!r}")
        elif not _continues(last, chunk):
            raise Damaged(f"The manifest does not list all of {chunk.path!r}.")
        yield chunk
        last = chunk
    _check_end(last)


def check_names(chunk: Chunk) -> None:
    """Its path, and where it points if it is a link."""
    if problem := fault(chunk.path):
        raise Damaged(f"The manifest names {chunk.path[:MAX_PATH_BYTES]!r}, which {problem}.")
    if (target := chunk.target) and (
        len(target.encode()) > MAX_TARGET_BYTES
        or "\0" in target
        or leads_outside(chunk.path, target)
    ):
        raise Damaged(f"The link {chunk.path!r} leads outside the tree, or is too long.")


def _check_start(last: Chunk, chunk: Chunk) -> None:
    _check_end(last)
    check_names(chunk)
    if (
        chunk.path < last.path
        or chunk.offset
        or (chunk.kind == "dir") != (chunk.path[-1] == "/")
        or (chunk.kind == "link") != bool(chunk.target)
        or chunk.size > MAX_BYTES
        or (chunk.size and chunk.kind in ("dir", "link"))
    ):
        raise Damaged(f"The manifest's entry for {chunk.path!r} is malformed or out of order.")


def _check_end(last: Chunk) -> None:
    if last.offset + CHUNK_BYTES < last.size:
        raise Damaged(f"The manifest does not list all of {last.path!r}.")


def _continues(last: Chunk, chunk: Chunk) -> bool:
    same_file = (chunk.size, chunk.kind) == (last.size, last.kind)
    return same_file and chunk.offset == last.offset + CHUNK_BYTES < chunk.size


def _clash(first: Chunk, second: Chunk, problem: str) -> Invalid:
    one, other = first.key or first.path, second.key or second.path
    return Invalid(
        f"{one!r} and {other!r} {problem}. Rename one, or leave it out with --exclude {one!r}."
    )
