"""Every route and page, against everyone. Each request meets the scene as it first was."""

import html
import json
import re
from string import Template
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from silo.client import Silo
from silo.client.agents import AgentApi
from silo.client.api import Api
from silo.handlers.api.app import app as api
from silo.handlers.api.routes import all_routes
from silo.handlers.console.app import app as console
from silo.handlers.console.visit import Visit
from silo.model.errors import NotFound
from tests.faults.access_rules import ANYONE, IN_PATHS, MEMBERS, RULES
from tests.faults.scene import SECRET, Scene
from tests.faults.simulation.deployment import URL, Deployment

ROUTES = [f"{route.method} {route.path}" for app in (api, console) for route in all_routes(app)]
RULED = [route for route in ROUTES if route in RULES]
REFUSALS = (401, 403, 404)


class Matrix:
    def __init__(self, deployment):
        self._deployment, self._scene = deployment, Scene(deployment)
        self.ids, self._tokens = self._scene.ids, self._scene.tokens
        # Those who cannot sign in try their token as the cookie.
        self._sessions = self._tokens | self._scene.sessions
        self._first = self._state()

    def ask(self, route, who, org="acme", csrf=True, **ids):
        self._restore()
        method, url, body = (Template(part).substitute(self.ids | ids) for part in request(route))
        body = body.replace('"span"', json.dumps(self._scene.span))
        headers = {"Authorization": f"Bearer {self._tokens[who]}", "Host": "silo.invalid"}
        if not url.startswith("/v1/"):
            headers["Cookie"] = f"__Host-silo-session={self._sessions[who]}"
            proof = Visit({"headers": {"cookie": headers["Cookie"]}}).csrf if csrf else ""
            body = urlencode((json.loads(body) or {}) | {"csrf": proof, "back": "/organisations"})
        body = None if body == "null" or method == "GET" else body.encode()
        reply = self._deployment.request(method, f"{URL}{url}&org={org}", headers, body)
        text = html.unescape(reply.data.decode())
        signed_out = "<title>Sign in" in text and reply.status == 200
        # A refusal may repeat what was asked for.
        told = set(re.findall(rf"{SECRET}[\w.@-]*\w", text))
        return SimpleNamespace(
            status=401 if signed_out else reply.status,
            leaked={name for name in told if name not in f"{url} {body}".replace("%40", "@")},
            changed=self._changes(),
            text=text[:300],
        )

    def _state(self):
        table, s3 = self._deployment.table, self._deployment.s3
        return {pk: dict(items) for pk, items in table.partitions.items()}, dict(s3.objects)

    def _restore(self):
        self._deployment.table.partitions, self._deployment.s3.objects = self._first
        self._first = self._state()

    def _changes(self):
        """The partitions and objects that differ."""
        return {
            key
            for before, after in zip(self._first, self._state(), strict=True)
            for key in before | after
            if (before.get(key) or None) != (after.get(key) or None)
        }


def request(route):
    rule, (method, path) = RULES[route], route.split()
    path = re.sub(r"<(\w+)>", lambda found: (IN_PATHS | rule.path)[found[1]], path)
    return method, f"{path}?{rule.query}", json.dumps(rule.body).replace("$span", "span")


def named_by(route):
    return set(re.findall(r"\$(\w+)", " ".join(request(route))))


@pytest.fixture(scope="module")
def matrix():
    with Deployment(0) as deployment:
        yield Matrix(deployment)


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert set(ROUTES) == set(RULES), "Say who may use it in tests/faults/access_rules.py"


@pytest.mark.parametrize("route", RULED)
def test_only_those_in_its_rule_can_use_a_route(matrix, route):
    for who in sorted(ANYONE):
        reply = matrix.ask(route, who)
        if who in RULES[route].allowed:
            assert reply.status < 400, f"{who} is refused: {reply.text}"
        else:
            assert reply.status in REFUSALS, f"{who} gets {reply.status}: {reply.text}"
            assert not reply.changed, f"{who} is refused, and yet changed something"
        # The secret of an invite or a link lets its holder in, whoever they are.
        if who not in MEMBERS | {"cluster", "revoked cluster"} and RULES[route].allowed != ANYONE:
            assert not reply.leaked, f"{who} learns too much"


@pytest.mark.parametrize("route", [r for r in RULED if "outsider" not in RULES[r].allowed])
def test_an_outsider_gets_nothing_by_acting_in_their_own_organisation(matrix, route):
    """They know every id, and have a cluster of their own to put things on."""
    named = named_by(route)
    replies = [matrix.ask(route, "outsider", "rival")]
    if named > {"cluster"}:
        replies.append(matrix.ask(route, "outsider", "rival", cluster=matrix.ids["their_cluster"]))
    for reply in replies:
        assert reply.status in REFUSALS if named else reply.status < 500, reply.text
        assert not reply.leaked
        assert not reply.changed & {*matrix.ids.values()}


@pytest.mark.parametrize("route", [r for r in RULED if {"dataset", "version"} & named_by(r)])
def test_an_outsider_cannot_change_a_public_dataset_or_learn_its_source(matrix, route):
    ids = matrix.ids
    public = {"dataset": ids["public"], "version": ids["public_version"]}
    reply = matrix.ask(route, "outsider", "rival", cluster=ids["their_cluster"], **public)
    assert reply.status < 500
    assert not reply.leaked
    assert not reply.changed & {*ids.values()} - {ids["their_cluster"]}


def test_a_cluster_that_is_no_longer_shared_loses_its_guests_data_at_once():
    with Deployment(0) as deployment:
        scene = Scene(deployment)
        host = Silo(URL, scene.tokens["operating owner"], "default")
        cluster = host.clusters.register("hosted")
        host.clusters.share(cluster.id, "acme", "acme-users")
        [cache] = scene.owner.caches.add(scene.ids["dataset"], [cluster.id])
        agent = AgentApi(Api(URL, cluster.token))
        agent.open(cache)
        host.clusters.unshare(cluster.id, "acme")
        with pytest.raises(NotFound):
            agent.open(cache)


@pytest.mark.parametrize("route", [r for r in RULED if re.match("POST /(?!v1/)", r)])
def test_a_form_from_another_site_does_nothing(matrix, route):
    reply = matrix.ask(route, "owner", csrf=False)
    assert (reply.status, reply.changed) == (403, set())
