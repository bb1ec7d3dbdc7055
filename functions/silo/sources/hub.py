"""A dataset or a model on the Hugging Face Hub, at one commit."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import quote, urljoin, urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from silo.model.errors import Invalid, Unavailable
from silo.model.sources import HubSource, Keys
from silo.sources.base import Listing, Reply
from silo.sources.hashes import PublishedHash, mismatch
from silo.sources.ranges import check_range, range_header
from silo.store.parts import Entry, Piece

if TYPE_CHECKING:
    from silo.sources.web import Web

T = TypeVar("T")
IN_FLIGHT = 16
MAX_PAGE_BYTES = 32 << 20
MAX_REDIRECTS = 5
PATIENCE_SECONDS = 15
"""Waits are sat out until they add up to this. After that, the worker has better things to do."""


class _Commit(Struct):
    sha: Annotated[str, Meta(pattern="^[0-9a-f]{40}$")]


class _Lfs(Struct):
    oid: str


class _Item(Struct):
    type: str
    path: str
    oid: str
    size: Annotated[int, Meta(ge=0)] = 0
    lfs: _Lfs | None = None


class _NoSuchPath(Invalid):
    pass


class Hub:
    def __init__(
        self, spec: HubSource, keys: Keys, web: "Web", endpoint: str, patient: bool = True
    ) -> None:
        self._spec, self._web, self._patient = spec, web, patient
        self._endpoint, self._token = endpoint.rstrip("/"), keys.hub_token
        self._api = f"{self._endpoint}/api/{spec.repo_type}s/{spec.repo}"
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._resume_at = 0.0
        self._patience = PATIENCE_SECONDS if patient else 0.0

    def pin(self) -> HubSource:
        """The source at the commit that its revision names now, once a file proves readable."""
        if not self._spec.commit:
            url = f"{self._api}/revision/{quote(self._spec.revision, safe='')}"
            commit = _decode(self._web.run(self._get(url, {}, MAX_PAGE_BYTES)), _Commit)
            self._spec = replace(self._spec, commit=commit.sha)
        try:
            listing = self.list(None)
        except _NoSuchPath:
            folder, slash, name = self._spec.prefix.removesuffix("/").rpartition("/")
            self._spec = replace(self._spec, prefix=folder + slash, only=name)
            listing = self.list(None)
        selected = self._spec.selector()
        files = [entry for entry in listing.runs[0] if selected(entry.key)]
        if not files and not listing.cursor:
            raise Invalid(
                f"There are no files to import in {self._spec.location}. "
                "Check the path, --include and --exclude.",
                field="url",
            )
        # A gate may leave the README open, so the largest file is the one to try.
        if (largest := max(files, key=lambda entry: entry.size, default=None)) and largest.size:
            self._web.run(self._fetch(Piece(largest, 0, 1)))
        return self._spec

    def list(self, cursor: str | None, landmarks: Sequence[str] = ()) -> Listing:
        spec = self._spec
        tree = f"{self._api}/tree/{spec.commit}/{quote(spec.prefix)}".removesuffix("/")
        url = cursor or f"{tree}?recursive={'false' if spec.only else 'true'}"
        reply = self._web.run(self._get(url, {}, MAX_PAGE_BYTES))
        entries = [
            Entry(
                item.path.removeprefix(spec.prefix),
                item.size,
                f"sha256:{item.lfs.oid}" if item.lfs else f"git:{item.oid}",
            )
            for item in _decode(reply, list[_Item])
            if item.type == "file" and spec.only in ("", item.path.removeprefix(spec.prefix))
        ]
        more = re.search(r'<([^>]+)>\s*;\s*rel="?next', reply.headers.get("Link", ""))
        entries.sort(key=lambda entry: entry.key)
        return Listing([entries], urljoin(url, more[1]) if more else None)

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        """Checks the hash of each file that `pieces` hold whole."""
        pieces = list(pieces)
        bodies = self._web.in_order(pieces, lambda piece: piece.length, self._fetch)
        published = None
        for piece, body in zip(pieces, bodies, strict=True):
            published = published if piece.offset else PublishedHash(piece.entry)
            if published:
                published.update(body)
                if piece.offset + piece.length == piece.entry.size and not published.holds():
                    raise Unavailable(mismatch(piece.entry))
            yield body

    async def _fetch(self, piece: Piece) -> bytes:
        path = quote(self._spec.prefix + piece.entry.key)
        url = f"{self._endpoint}/{self._spec.page}/resolve/{self._spec.commit}/{path}"
        async with self._slots:
            reply = await self._get(url, range_header(piece), piece.length)
        check_range(reply, piece)
        return reply.body

    async def _get(self, url: str, headers: Mapping[str, str], limit: int) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            on_hub = urlsplit(url)[:2] == urlsplit(self._endpoint)[:2]
            token = {"Authorization": f"Bearer {self._token}"} if on_hub and self._token else {}
            reply = await self._in_turn(
                url, {"Accept-Encoding": "identity", **headers, **token}, limit
            )
            if reply.status in (200, 206):
                return reply
            if reply.status // 100 != 3 or "Location" not in reply.headers:
                if on_hub:
                    raise self._refusal(reply, url)
                raise Unavailable(f"The Hub's storage answered {reply.status}.")
            url = urljoin(url, reply.headers["Location"])
        raise Invalid(f"The Hub redirects {self._spec.location} in a circle. Try again later.")

    async def _in_turn(self, url: str, headers: Mapping[str, str], limit: int) -> Reply:
        while True:
            while (wait := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            reply = await self._web.get(url, lambda: headers, limit, self._patient, final={429})
            if reply.status != 429:
                return reply
            wait = _told_to_wait(reply)
            resume_at = time.monotonic() + wait
            self._patience -= max(0, resume_at - max(self._resume_at, time.monotonic()))
            if self._patience < 0:
                advice = "" if self._token else " A token (--hf-token) raises the limit."
                raise Unavailable(f"The Hub's rate limit lifts in {wait} s.{advice}", wait=wait)
            self._resume_at = max(self._resume_at, resume_at)

    def _refusal(self, reply: Reply, url: str) -> Invalid:
        spec, code = self._spec, reply.headers.get("X-Error-Code", "")
        if code == "GatedRepo":
            return Invalid(
                f"{spec.repo} is gated. Accept its terms at {self._endpoint}/{spec.page}, "
                "and give that account's token (--hf-token).",
                field="hub_token",
            )
        if code == "RevisionNotFound":
            return Invalid(f"{spec.repo} has no revision {spec.revision!r}. Check it.", field="url")
        if code == "EntryNotFound":
            return _NoSuchPath(f"The Hub has nothing at {url}. Check the path.", field="url")
        if reply.status == 402:
            return Invalid(
                "The Hub's download allowance for this account is used up. Wait until it is "
                "renewed or raise it, then run `silo dataset retry`."
            )
        if reply.status in (401, 403, 404):
            kind = " A dataset is hf://datasets/OWNER/NAME." if spec.repo_type == "model" else ""
            access = "the token may not read it" if self._token else "it needs a token (--hf-token)"
            wanted = f"{spec.repo_type} {spec.repo} at {spec.revision!r}"
            return Invalid(f"The Hub has no {wanted}, or {access}.{kind}", field="url")
        return Invalid(f"The Hub answered {reply.status} for {spec.location}. Try again later.")


def _told_to_wait(reply: Reply) -> int:
    told = re.search(r"\bt=(\d{1,9})", reply.headers.get("RateLimit", ""))
    told = told or re.fullmatch(r"(\d{1,9})", reply.headers.get("Retry-After", ""))
    return max(1, int(told[1])) if told else 60


def _decode(reply: Reply, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(reply.body, type=kind)
    except msgspec.DecodeError as error:
        raise Unavailable(f"The Hub's answer cannot be read: {error}.") from error
