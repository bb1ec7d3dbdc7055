"""Signing in, and what keeps other sites and other people out."""

import re
from urllib.parse import unquote

import pytest
import time_machine

from silo.client import Silo
from silo.handlers.api import routes
from silo.handlers.console import app
from silo.model.base import DAY, HOUR, now
from tests.console.browsing import Visitor
from tests.support.programs import shell_for

PUBLIC = {"/enter", "/sign-in", "/static/<name>"}


def signed_in(visitor):
    return "Sign out" in visitor.get("/").text


def pages(method):
    private = [r for r in routes.all_routes(app) if r.method == method and routes.callers(r)]
    return [re.sub("<.*?>", "x", route.path) for route in private]


def test_a_link_signs_one_browser_in(service, silo):
    silo.orgs.create("lab & co")
    link = shell_for(silo).run("console", "--org", "lab & co").stdout.strip()
    path, first, second = link.removeprefix(service.url), Visitor(service.url), Visitor(service.url)

    second.http.head(link)
    assert "Organisation menu: lab &amp; co" in first.get(path).text
    assert "used or expired. Run <code>silo console</code>" in second.get(path, 401).text
    assert signed_in(first)
    assert not signed_in(second)


def test_a_link_opened_by_another_site_asks_first(service, silo):
    path, visitor = silo.tokens.console_link().removeprefix(service.url), Visitor(service.url)

    asking = visitor.get(path, headers={"Sec-Fetch-Site": "cross-site"}).text

    assert not signed_in(visitor)
    assert signed_in(visitor.signed_in(re.search(r"silo_link_\w+", asking)[0]))


def test_links_and_sessions_expire(service, silo, visitor):
    path = silo.tokens.console_link().removeprefix(service.url)
    cookie = "; ".join(map("=".join, visitor.http.cookies.items()))

    with time_machine.travel(now() + HOUR):
        Visitor(service.url).get(path, 401)
        Visitor(service.url).get("/tokens", headers={"Cookie": cookie})
    with time_machine.travel(now() + 15 * DAY):
        Visitor(service.url).get("/tokens", 401, headers={"Cookie": cookie})


def test_an_invite_gives_a_session_and_a_token_to_come_back_with(service, visitor):
    invite = re.search(r"silo_invite_\w+", visitor.post("/members", email="ada@example.com").text)
    ada = Visitor(service.url)

    token = re.search(r"silo_usr-\w+", ada.post("/sign-in", secret=f" {invite[0]}\n").text)[0]

    assert signed_in(ada)
    assert Silo(service.url, token).tokens.identity().email == "ada@example.com"
    assert "Only an owner" in ada.post("/clusters", 403, name="gpu").text
    visitor.post("/members/remove", member="ada@example.com")
    assert "You are in no organisation" in ada.get("/datasets").text


def test_a_session_ends_with_signing_out_or_with_its_token(service, silo, visitor):
    token, stolen = silo.tokens.create("laptop"), Visitor(service.url)
    other = Visitor(service.url).signed_in(token.token)
    stolen.http.cookies.update(visitor.http.cookies)
    assert signed_in(stolen)

    visitor.post("/sign-out")
    silo.tokens.revoke(token.id)

    assert not signed_in(stolen)
    assert not signed_in(other)


def test_only_a_users_secret_signs_in_and_a_session_is_no_token(service, silo, visitor):
    [session] = map(unquote, visitor.http.cookies.values())

    for secret in ("", "wrong", silo.clusters.register("gpu").token, session):
        reply = Visitor(service.url).post("/sign-in", 401, secret=secret)
        assert not secret.startswith("silo_") or secret not in reply.text
    visitor.get("/v1/me", 401)
    visitor.get("/v1/me", 401, headers={"Authorization": f"Bearer {session}"})


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_cookies_and_the_policy_are_strict(service, silo, scheme):
    reply = Visitor(service.url).http.post(
        f"{service.url}/sign-in",
        {"secret": silo.api.token, "back": "//elsewhere.example"},
        headers={"X-Forwarded-Proto": scheme},
        allow_redirects=False,
    )

    cookie = reply.headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert ("; Secure" in cookie) == cookie.startswith("__Host-") == (scheme == "https")
    assert reply.headers["Location"] == "/"
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert "unsafe" not in reply.headers["Content-Security-Policy"]


def test_every_page_needs_a_session_and_every_form_its_own_csrf_token(service, silo, visitor):
    stranger, twin = Visitor(service.url), Visitor(service.url).signed_in(silo.api.token)
    assert {r.path for r in routes.all_routes(app) if not routes.callers(r)} == PUBLIC

    for path in set(pages("GET")) - {"/"}:
        assert "Invite or token" in stranger.get(path, 401).text
    for path in pages("POST"):
        stranger.post(path, 401, name="made")
        visitor.post(path, 403, name="made", csrf=twin.csrf)
    for header in ({"Origin": "https://elsewhere.example"}, {"Sec-Fetch-Site": "same-site"}):
        visitor.post("/organisations", 403, header, name="made")
        stranger.post("/sign-in", 403, header, secret=silo.api.token)

    assert [org.name for org in silo.orgs.list()] == ["default"]
    assert not signed_in(stranger)


def test_odd_input_is_never_a_server_error(visitor):
    odd = ["\0", "a,b'\"<" + "é" * 600]
    query = ("q", "after", "dataset", "experiment", "path")
    form = ("name", "email", "member", "container", "cluster", "clusters", "dataset", "back")

    for text in odd:
        for path in pages("GET"):
            assert visitor.get(path, None, params=dict.fromkeys(query, text)).status_code < 500
        for path in set(pages("POST")) - {"/sign-out"}:
            assert visitor.post(path, None, **dict.fromkeys(form, text)).status_code < 500


def test_a_forged_form_cannot_fill_in_a_real_one(visitor):
    forged = {"csrf": "", "back": "/datasets/new", "endpoint": "thief.example"}

    reply = visitor.post("/imports/bucket?odd=%00", 403, {"Sec-Fetch-Site": "same-site"}, **forged)

    assert "thief.example" not in reply.text


def test_a_user_in_no_organisation_can_replace_their_token(service, silo):
    sdk = service.user("ada@example.com")
    [old], ada = sdk.tokens.list(), Visitor(service.url).signed_in(sdk.api.token)
    silo.members.remove("ada@example.com")

    assert "(this session)" in ada.get("/tokens").text
    new = re.search(r"silo_usr-\w+", ada.post("/tokens", name="laptop").text)[0]
    ada.post(f"/tokens/{old.id}/revoke")

    assert [token.name for token in Silo(service.url, new).tokens.list()] == ["laptop"]
