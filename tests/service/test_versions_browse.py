"""Pages of folders and of differences, against a plain dictionary."""

from contextlib import contextmanager
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from silo.service.catalog import browse
from silo.store import manifest
from tests.store.memory import Memory

# These sort on both sides of the slash.
names = st.text("a.0é", min_size=1, max_size=2).filter(lambda name: name.strip("."))
paths = st.lists(names, min_size=1, max_size=3).map("/".join)
trees = st.dictionaries(paths, st.sampled_from([b"", b"x", b"y"]), min_size=1).map(
    lambda tree: {p: v for p, v in tree.items() if not any(q.startswith(f"{p}/") for q in tree)}
)


@contextmanager
def stored(shard_chunks, **versions):
    with patch.object(manifest, "SHARD_CHUNKS", shard_chunks):
        manifests = {id: Memory().store(tree) for id, tree in versions.items()}
    with patch.object(browse, "_manifest", lambda actor, id: manifests[id]):
        yield manifests


def every_page(call, *args, limit):
    page = call(None, *args, {"after": None, "limit": limit})
    yield from page.items
    while page.next:
        page = call(None, *args, {"after": page.next, "limit": limit})
        assert len(page.items) <= limit
        yield from page.items


@given(trees, st.integers(1, 4))
def test_every_folder_lists_what_it_holds(tree, limit):
    with stored(2, v=tree), patch.object(browse, "SHARDS_PER_PAGE", 2):
        for folder in {path[: path.rfind("/") + 1] for path in tree} | {""}:
            inside = (path[len(folder) :] for path in tree if path.startswith(folder))
            expected = sorted({folder + "".join(rest.partition("/")[:2]) for rest in inside})
            listed = every_page(browse.list_folder, "v", folder, limit=limit)
            assert [file.path for file in listed] == expected


@given(trees, trees, st.integers(1, 4))
def test_a_diff_names_just_what_differs(old, new, limit):
    with stored(2, old=old, new=new), patch.object(browse, "COMPARED_PER_PAGE", 3):
        found = [(c.path, c.change) for c in every_page(browse.diff, "new", "old", limit=limit)]
    assert found == [
        (path, "added" if path not in old else "removed" if path not in new else "changed")
        for path in sorted(old | new)
        if old.get(path) != new.get(path)
    ]


def test_a_listing_skips_what_is_inside_its_folders():
    tree = {f"{folder}/{n:04}": b"" for folder in ("test", "train") for n in range(2000)}
    with stored(10, v=tree) as manifests:
        reads, get = [], manifests["v"].get
        manifests["v"].get = lambda name: reads.append(name) or get(name)
        top = browse.list_folder(None, "v", "", {"after": None, "limit": 100})
        deep = browse.list_folder(None, "v", "train", {"after": "train/1500", "limit": 2})
    assert [file.path for file in top.items + deep.items] == [
        "test/",
        "train/",
        "train/1501",
        "train/1502",
    ]
    assert len(reads) < 10 < len(manifests["v"].index.shards) / 10
