"""The Hugging Face Hub, with the dataset `acme/corpus`, and its storage on another origin."""

import json
from contextlib import ExitStack
from copy import copy
from hashlib import sha1, sha256
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from tests.support.web import serving

API = "/api/datasets/acme/corpus/"
RESOLVE = "/datasets/acme/corpus/resolve/"
LFS_BYTES = 1000


def refused(status, code):
    return status, {"X-Error-Code": code}, b""


class FakeHub(ExitStack):
    def __init__(self):
        super().__init__()
        self.commits, self.branches = {}, {}
        self.requests, self.storage_requests = [], []
        self.page_size = 1000
        # Takes the request, the file's path (None for the API) and the honest reply.
        self.tamper = lambda request, path, reply: reply
        self.url = self.enter_context(serving(self._hub))
        self.storage_url = self.enter_context(serving(self._storage))

    def commit(self, files, branch="main"):
        id = sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[id], self.branches[branch] = dict(files), id
        return id

    def _hub(self, request):
        self.requests.append(request := copy(request))
        url = urlsplit(request.path)
        if url.path.startswith(API):
            return self.tamper(request, None, self._api(url))
        if not url.path.startswith(RESOLVE):
            return refused(401, "RepoNotFound")
        commit, _, path = unquote(url.path.removeprefix(RESOLVE)).partition("/")
        data = self.commits[commit][path]
        moved = 302, {"Location": f"{self.storage_url}/{commit}/{quote(path)}"}, b""
        return self.tamper(request, path, moved if len(data) > LFS_BYTES else _part(request, data))

    def _storage(self, request):
        self.storage_requests.append(request := copy(request))
        commit, _, path = unquote(request.path[1:]).partition("/")
        return self.tamper(request, path, _part(request, self.commits[commit][path]))

    def _api(self, url):
        action, revision, *folder = map(unquote, url.path.removeprefix(API).split("/"))
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return refused(404, "RevisionNotFound")
        if action == "revision":
            return 200, {}, json.dumps({"sha": commit}).encode()
        prefix = "".join(f"{name}/" for name in folder)
        items = [_item(p, data) for p, data in self.commits[commit].items() if p.startswith(prefix)]
        if not items:
            return refused(404, "EntryNotFound")
        start = int(dict(parse_qsl(url.query)).get("cursor", 0))
        end = start + self.page_size
        more = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'}
        page = [{"type": "directory", "path": f"{prefix}d", "oid": "0" * 40}, *items[start:end]]
        return 200, more if end < len(items) else {}, json.dumps(page).encode()


def _item(path, data):
    blob = sha1(b"blob %d\0" % len(data) + data).hexdigest()
    item = {"type": "file", "path": path, "size": len(data), "oid": blob}
    lfs = {"oid": "f" * 40, "lfs": {"oid": sha256(data).hexdigest()}}
    return item | lfs if len(data) > LFS_BYTES else item


def _part(request, data):
    if "Range" not in request.headers:
        return 200, {}, data
    start, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    return 206, {"Content-Range": f"bytes {start}-{last}/{len(data)}"}, data[start : last + 1]
