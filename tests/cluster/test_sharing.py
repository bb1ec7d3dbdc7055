"""Organisations on one cluster, and what each may keep there."""

import os
import threading

import pytest

from silo.client.login import Login, login_file, save_login
from silo.cluster.cache.agent import run_agent
from silo.cluster.process import user_name
from silo.cluster.results.folder import run_folder
from silo.local.stack import agent_thread
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound, SiloError, Unauthorized
from tests.support.programs import shell_for
from tests.support.sites import as_user

HOSTS, GUESTS = 41001, 41002


@pytest.fixture
def guest(site, silo):
    if os.geteuid():
        pytest.skip("giving folders to other groups needs root")
    guest = site.service.user("guest@example.com", org="guests")
    silo.clusters.share("gpu", "default", str(HOSTS))
    silo.clusters.share("gpu", "guests", str(GUESTS))
    return guest


def test_a_second_user_runs_on_their_own_and_public_data_and_reads_no_other(site, silo, guest):
    site.stored("secret", {"a": b"hosts only"})
    site.owner.run("pull", "secret", umask=0o077)
    secret = site.root.find("default/secret")
    site.stored("open", {"a": b"public "}), silo.datasets.share("open", "public")
    site.stored("own", {"a": b"private"}, guest)
    launch = site.launch_file(f"""
dataset_id_list = ["default/open", "own"]
command = "cat /data/default/open/a /data/own/a && ls -A {site.root.path}/datasets"
""")
    online = as_user(shell_for(guest, **site.offline.env), site.folder, 42002, GUESTS)
    offline = as_user(site.offline, site.folder, 42002, GUESTS)
    with site.service.working(), agent_thread(site.keeper):
        online.run("stage", launch)
    assert offline.run("run", launch).stdout == "public private"
    offline.run("path", secret.label.dataset, code=1)
    for user, code in ((offline, 1), (as_user(site.offline, site.folder, 42001, HOSTS), 0)):
        user.command = (*user.command[: -len(site.offline.command)], "cat")
        user.run(secret.data / "a", code=code)
    assert sorted(site.states(guest)) == ["open@1", "own@1"]


def test_a_results_folder_that_another_user_made_first_is_refused(site, guest):
    planted = site.root.results() / user_name()
    planted.mkdir()
    os.chown(planted, 42002, GUESTS)
    for mode in (0o1777, 0o1770):
        planted.parent.chmod(mode)
        with pytest.raises(Forbidden, match="someone else"):
            run_folder(site.root, "r")


def test_without_a_group_a_private_fill_fails(site, silo):
    guest = site.service.user("guest@example.com", org="guests")
    silo.clusters.share("gpu", "guests")
    site.stored("own", {"a": b"1"}, guest)
    guest.caches.add("own", ["gpu"])
    site.service.drain()
    assert "no Unix group" in next(guest.caches.list()).error
    silo.clusters.share("gpu", "guests", "no-such-group")
    with pytest.raises(SiloError, match="no Unix group 'no-such-group'"):
        site.service.pulled("own", site.keeper, guest)
    assert site.root.trees() == []


def test_a_dataset_made_private_is_closed_or_withdrawn(site, silo, guest):
    for name in ("both", "theirs"):
        site.stored(name, {"a": b"1"}), silo.datasets.share(name, "public")
        site.service.pulled(f"default/{name}", site.keeper, guest)
    silo.caches.add("both", ["gpu"])
    folder = site.root.find("default/both").folder.parent
    assert folder.stat().st_mode & 0o777 == 0o755
    silo.datasets.share("both", "private"), silo.datasets.share("theirs", "private")
    site.tidy()
    assert [tree.label.name for tree in site.root.trees()] == ["both"]
    assert (folder.stat().st_mode & 0o777, folder.stat().st_gid) == (0o750, HOSTS)


def test_a_guest_uses_the_cluster_but_does_not_run_it(site, silo, guest):
    site.cached("own", {"a": b"1"}, guest)
    for forbidden in (
        guest.clusters.rotate,
        lambda name: guest.clusters.share(name, "guests", "x"),
    ):
        with pytest.raises(Forbidden):
            forbidden("gpu")
    with pytest.raises(Conflict, match="its own"):
        silo.clusters.share("gpu", "guests", str(HOSTS))
    silo.clusters.unshare("gpu", "guests")
    site.tidy()
    assert (site.root.trees(), list(guest.clusters.list())) == ([], [])


def test_a_pin_ends_when_its_organisation_could_no_longer_unpin(site, silo, guest):
    for name in ("closed", "open"):
        site.cached(name, {"a": b"1"}), silo.datasets.share(name, "public")
        guest.caches.pin(f"default/{name}", "gpu")
    silo.datasets.share("closed", "private")
    assert [c.name for c in site.keeper.check_in().wanted if c.pinned] == ["open"]
    silo.clusters.unshare("gpu", "guests")
    assert [c.pinned for c in site.keeper.check_in().wanted] == [False, False]


def test_a_bare_name_is_never_another_organisations(site, silo, guest):
    theirs = site.stored("data", {"a": b"1"}, guest)
    guest.datasets.share("data", "public")
    site.service.pulled(theirs.ref, site.keeper, guest)
    login_file().unlink()
    with pytest.raises(Invalid, match="guests/data"):
        site.root.find("data")
    save_login(Login(site.service.url, "token", "default"))
    with pytest.raises(NotFound):
        site.root.find("data")
    assert site.root.find("data", "guests") == site.root.find("guests/data")


@pytest.mark.parametrize(("change", "left"), [("revoke", ["open"]), ("rotate", ["open", "own"])])
def test_revoking_withdraws_private_caches_and_rotating_none(site, silo, change, left):
    site.cached("own", {"a": b"1"}), site.cached("open", {"a": b"1"})
    silo.datasets.share("open", "public")
    getattr(silo.clusters, change)("gpu")
    with pytest.raises(Unauthorized):
        run_agent(site.keeper, threading.Event())
    assert sorted(tree.label.name for tree in site.root.trees()) == left
