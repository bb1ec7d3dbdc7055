import os
import subprocess

import pytest

from silo.cluster.cache import holds
from silo.cluster.cache.claim import KEPT, claim
from silo.cluster.cache.holds import holders, holding, reserve
from silo.local.stack import agent_thread
from silo.model.errors import Conflict, NotFound, SiloError
from tests.support.programs import until
from tests.support.sites import as_user
from tests.support.trees import noise, read_tree, write_tree

KB = {"f": noise(1000)}


def names(site):
    return sorted(str(tree.label) for tree in site.root.trees())


@pytest.mark.parametrize("budget", [{"max_bytes": 2500}, {"max_inodes": 5}])
def test_the_least_recently_used_goes_and_stays_gone(site, silo, budget):
    silo.clusters.configure("gpu", **budget)
    first, _ = site.cached("a", KB), site.cached("b", KB)
    holds.touch(first)
    site.cached("c", KB)
    assert names(site) == ["a@1", "c@1"]
    assert site.states()["b@1"] == "evicted"
    orders = site.keeper.check_in()
    assert (sorted(c.name for c in orders.wanted), orders.withdrawn) == (["a", "c"], [])


def test_what_a_run_holds_stays_and_the_run_is_named(site, silo):
    silo.clusters.configure("gpu", max_bytes=1500)
    held = site.cached("a", KB)
    with holding(held, "run r7"), pytest.raises(SiloError, match="a@1 is held by run r7 of"):
        site.cached("b", KB)
    assert site.states() == {"a@1": "available", "b@1": "failed"}
    site.service.pulled("b", site.keeper)
    assert names(site) == ["b@1"]
    with pytest.raises(NotFound, match="evicted"), holding(held, "late"):
        pass


def test_a_pin_counts_before_the_next_heartbeat(site, silo):
    site.cached("a", KB)
    room = site.keeper.room()
    site.researcher.run("cache", "pin", "a")
    assert room.trim(1).victims == []
    assert site.root.find("a")
    with pytest.raises(Conflict, match="pinned"):
        silo.caches.remove("a", "gpu")
    silo.caches.unpin("a", "gpu")
    [planned] = site.owner.json("cache", "evict", "--free", "1kB", "--dry-run")
    assert (planned["name"], names(site)) == ("a@1", ["a@1"])
    assert site.owner.json("cache", "evict", "--free", "1kB") == [planned]
    assert names(site) == []


def test_nothing_is_evicted_for_a_fill_that_still_could_not_fit(site, silo):
    silo.clusters.configure("gpu", max_bytes=2500)
    site.cached("a", KB), site.cached("b", KB), silo.caches.pin("b", "gpu")
    with pytest.raises(SiloError, match="b@1 is pinned"):
        site.cached("c", {"f": noise(2000)})
    assert names(site) == ["a@1", "b@1"]


def test_only_what_we_wrote_is_evicted(site):
    cached = site.cached("a", {"d/f": b"ours", "empty": b""})
    (cached.data / "d").chmod(0o755)
    write_tree(site.root.path, others := {"stray": b"1", "results/me/batchworkdir/r/model/m": b"2"})
    write_tree(cached.data, {"d/notes": b"3"})
    assert site.keeper.room().trim(1).victims
    left = read_tree(site.root.path)
    assert others.items() <= left.items()
    assert b"3" in left.values()
    assert b"ours" not in left.values()


def test_versions_share_files_which_count_once_and_outlive_their_first_version(site, silo):
    silo.clusters.configure("gpu", max_bytes=1100)
    for number in "123":
        newest = site.cached("a", KB | {"n": number.encode() * 10})
    assert silo.clusters.get("gpu").bytes_used == 1030
    for gone, used in (("a@2", 1020), ("a@1", 1010)):
        silo.caches.remove(gone, "gpu")
        site.tidy()
        assert site.keeper.check_in().cluster.bytes_used == used
    assert read_tree(newest.data) == KB | {"n": b"3" * 10}
    site.cached("a", {"f": noise(1000, seed=1)})
    assert names(site) == ["a@4"]


def test_a_withdrawal_refuses_mounts_at_once_and_deletes_after_the_last_job(site, silo):
    cached = site.cached("a", KB)
    reserve(cached, "queued", "a staged job", 1000)
    with holding(cached, "a job"):
        site.owner.run("cache", "remove", "a")
        site.offline.run("path", "a", code=1)
        assert read_tree(cached.data) == KB
        assert site.service.pulled("a", site.keeper).bytes_fetched == 0
        silo.caches.remove("a", "gpu")
        assert site.tidy()
    assert (site.tidy(), names(site), site.keeper.check_in().withdrawn) == ([], [], [])


def test_the_agent_deletes_what_was_deleted_and_keeps_to_a_lowered_budget(site, silo):
    for name in "abc":
        site.cached(name, KB)
    silo.datasets.delete("c")
    site.tidy()
    silo.clusters.configure("gpu", max_bytes=1000)
    with agent_thread(site.keeper):
        until(lambda: names(site) == ["b@1"])


def test_a_hold_ends_with_its_process_or_its_time(site):
    cached = site.cached("a", KB)
    command = ("exec", "a", "--no-mount", "--", "sh", "-c", "echo; cat")
    with site.offline.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert holders(cached.folder)
        job.kill()
    reserve(cached, "old", "a staged job", 60)
    assert len(holders(cached.folder)) == 1
    os.utime(cached.folder / "holds/old", (1, 1))
    assert holders(cached.folder) == []
    os.mkfifo(cached.folder / "holds/odd")
    assert holders(cached.folder) == ["a job"]
    os.utime(cached.folder / "holds/odd", (1 << 32, 1 << 32))
    assert holders(cached.folder) == []


def test_what_a_user_leaves_among_the_holds_does_not_stop_eviction(site):
    cached = site.cached("a", KB)
    keeper = as_user(site.owner, site.folder, 42000)
    subprocess.run(["chown", "-R", "42000", site.root.path], check=True)
    write_tree(cached.folder / "holds", {"theirs/file": b"1"})
    os.utime(cached.folder / "holds/theirs", (1, 1))
    keeper.run("cache", "evict", "--free", "1kB")
    keeper.run("pull", "a")
    assert read_tree(cached.data) == KB
    assert len(list(cached.folder.parent.glob("kept-*/holds/theirs/file"))) == 1


def test_claims_do_not_pile_up(tmp_path):
    for _ in range(2 * KEPT):
        with claim(tmp_path / "claims", print) as still_ours:
            still_ours()
    assert len(os.listdir(tmp_path / "claims")) == KEPT
