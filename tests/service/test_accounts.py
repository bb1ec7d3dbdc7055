import time

import pytest
import time_machine

from silo.client import Silo
from silo.client.accounts import sign_in
from silo.client.login import login_file
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from tests.service.kit import whole_table
from tests.support.programs import Shell, shell_for


def test_an_invite_works_once(service, silo):
    invite = silo.members.add(" Ada@Example.com ").invite
    assert sign_in(service.url, invite).email == "ada@example.com"
    assert Silo().tokens.identity().org == "default"
    assert login_file().stat().st_mode & 0o077 == 0
    with pytest.raises(Unauthorized, match="wrong, used or expired"):
        sign_in(service.url, invite)


def test_an_invite_ends_after_seven_days_or_when_withdrawn(service, silo):
    late, withdrawn = (silo.members.add(f"{name}@example.com").invite for name in ("a", "b"))
    silo.members.remove("b@example.com")
    with pytest.raises(Unauthorized):
        sign_in(service.url, withdrawn)
    with time_machine.travel(time.time() + 7 * 86400 + 1), pytest.raises(Unauthorized):
        sign_in(service.url, late)


def test_secrets_are_stored_only_as_hashes(service, silo):
    secrets = [
        silo.api.token,
        silo.tokens.create("ci").token,
        silo.members.add("ada@example.com").invite,
        silo.clusters.register("gpu").token,
    ]
    assert not [secret for secret in secrets if secret[-48:] in str(whole_table())]


def test_a_revoked_token_stops_at_once(service, silo):
    made = silo.tokens.create("ci")
    assert list(Silo(service.url, made.token).datasets.list()) == []
    silo.tokens.revoke(made.id)
    with pytest.raises(Unauthorized):
        list(Silo(service.url, made.token).datasets.list())


def test_removing_a_member_ends_access_and_keeps_their_data(service, silo, store):
    ada = service.user("ada@example.com")
    store.objects = {"a": b"1"}
    dataset = service.imported(store, silo=ada)
    silo.members.remove("ada@example.com")
    with pytest.raises(NotFound):
        ada.datasets.get(dataset.id)
    assert silo.datasets.get(dataset.id).state == "stored"


def test_a_token_outlives_the_organisation_that_it_was_made_in(service, silo):
    ada = service.user("ada@example.com")
    silo.members.remove("ada@example.com")
    assert sign_in(service.url, ada.tokens.create("laptop").token).org is None
    ada.orgs.create("lab")
    sign_in(service.url, ada.api.token)
    assert [member.role for member in Silo().members.list()] == ["owner"]


def test_the_last_owner_cannot_leave_or_step_down(service, silo):
    silo.members.add("invited@example.com", "owner")
    with pytest.raises(Conflict, match="no owner"):
        silo.members.remove("operator@example.com")
    with pytest.raises(Conflict, match="no owner"):
        silo.members.add("operator@example.com", "member")
    ada = service.user("ada@example.com", role="owner")
    silo.members.remove("operator@example.com")
    assert [m.email for m in ada.members.list() if m.state == "active"] == ["ada@example.com"]


def test_members_cannot_do_what_owners_do(service):
    ada = service.user("ada@example.com")
    with pytest.raises(Forbidden):
        ada.members.add("bob@example.com")
    with pytest.raises(Forbidden):
        ada.members.remove("operator@example.com")
    with pytest.raises(Forbidden):
        ada.clusters.register("gpu")


def test_another_organisations_things_are_not_found(service, silo, store):
    store.objects = {"a": b"1"}
    dataset, cluster = service.imported(store), silo.clusters.register("gpu")
    eve = service.user("eve@example.com", org="rival")
    for attempt in (
        lambda: eve.datasets.get(dataset.id),
        lambda: eve.datasets.get("default/data"),
        lambda: eve.api.call("GET", f"/versions/{dataset.version_id}/manifest", dict),
        lambda: eve.clusters.rotate(cluster.id),
        lambda: list(Silo(service.url, eve.api.token, "default").datasets.list()),
    ):
        with pytest.raises(NotFound):
            attempt()


def test_a_user_in_several_organisations_acts_in_the_tokens_own(service, silo):
    ada = service.user("ada@example.com", org="lab")
    assert silo.members.add("ada@example.com").state == "active"
    assert {(o.name, o.role) for o in ada.orgs.list()} == {("default", "member"), ("lab", "owner")}
    assert len(list(ada.members.list())) == 1
    assert len(list(Silo(service.url, ada.api.token, "default").members.list())) == 2


def test_choosing_an_organisation_works_or_says_why_not(service, silo):
    silo.orgs.create("lab")
    ada = service.user("ada@example.com")
    saved = login_file().read_text()
    assert "export SILO_ORG=lab" in shell_for(silo).run("org", "use", "lab", code=1).stderr
    assert login_file().read_text() == saved

    ada.orgs.create("own")
    assert Shell({}).json("org", "use", "own")["role"] == "owner"
    assert Silo().api.org == "own"


def test_claiming_someones_address_gains_nothing(service, silo):
    eve = service.user("eve@example.com", org="rival")
    impostor = Silo(
        service.url, sign_in(service.url, eve.members.add("ceo@example.com").invite).token
    )
    assert silo.members.add("ceo@example.com").state == "invited"
    assert [org.name for org in impostor.orgs.list()] == ["rival"]


def test_an_invite_does_not_open_an_existing_account(service, silo):
    eve = service.user("eve@example.com", org="rival")
    eves_copy = eve.members.add("ada@example.com").invite
    service.user("ada@example.com")
    login_file().unlink()
    with pytest.raises(Conflict, match="Sign in to it first"):
        sign_in(service.url, eves_copy)


def test_a_saved_token_is_not_sent_to_another_service(service, silo, monkeypatch):
    sign_in(service.url, silo.api.token)
    monkeypatch.setenv("SILO_URL", "http://127.0.0.1:9")
    with pytest.raises(Unauthorized, match="not signed in"):
        Silo()


@pytest.mark.parametrize("name", ["", "a/b", "a@1", "x" * 129, "\x1b[2J", "ds-0123456789abcdef"])
def test_names_that_could_be_misread_are_refused(silo, name):
    with pytest.raises(Invalid) as caught:
        silo.orgs.create(name)
    assert caught.value.field == "name"


def test_bootstrap_recovers_an_operator(service, silo):
    ada = service.user("ada@example.com", role="owner")
    ada.members.remove("operator@example.com")
    again = service.invoke("bootstrap", {"email": "operator@example.com", "org": "default"})
    assert [(o.name, o.role) for o in Silo(service.url, again["token"]).orgs.list()] == [
        ("default", "owner")
    ]
