"""What holds for every route: odd input, idempotency keys and activity."""

import json
import subprocess
import sys
from base64 import b64encode
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
import urllib3

from silo.aws.writes import Update
from silo.client import Silo, api
from silo.client.accounts import sign_in
from silo.model.errors import Invalid, Unavailable
from silo.service import idempotency
from tests.service.kit import whole_table
from tests.support.programs import Shell, shell_for
from tests.support.trees import write_tree
from tests.support.web import serving


def call(silo, method, path, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers.setdefault("Authorization", f"Bearer {silo.api.token}")
    body = json.dumps(body) if isinstance(body, dict) else body
    return urllib3.request(method, silo.api.url + path, body=body, headers=headers, retries=False)


def test_odd_input_is_refused_with_a_problem_document(service, silo, store):
    store.objects = {"a": b"1"}
    huge, source = "x" * 3_000_000, {"bucket": "data", "endpoint": store.url}
    bodies = ["{", "name=a", "[]", "null", "", '{"name": NaN}', '{"name": "\\ud800"}']
    bodies += ["[" * 100_000, f'{{"name": {"9" * 5000}}}', {"name": "a\0b"}, {"name": huge}]
    requests = [("POST", "/v1/orgs", body) for body in bodies] + [
        ("POST", "/v1/orgs", {"name": "a", huge: 1}),
        ("POST", "/v1/caches", {"dataset": huge, "clusters": ["a"]}),
        ("POST", "/v1/imports/bucket", source | {"exclude": ["y" * 9000] * 100}),
        *(
            ("GET", f"/v1/dataset?ref={ref}", None)
            for ref in ("a,b", "%00", "%ED%A0%80", huge[:9000])
        ),
        *(
            ("GET", f"/v1/datasets?{q}", None)
            for q in ("limit=1,2", "limit=0", "org=a,b", "public=,")
        ),
        ("GET", f"/v1/activity?after={'é' * 600}", None),
        ("PATCH", "/v1/orgs", None),
    ]

    for method, path, body in requests:
        reply = call(silo, method, path, body)

        assert 400 <= reply.status == reply.json()["status"] < 500, (path[:50], str(body)[:50])
        assert reply.headers["Content-Type"] == "application/problem+json"
        assert len(reply.data) < 10_000


def test_bytes_that_are_not_text_are_refused(service):
    http = {"stage": "$default", "http": {"method": "POST"}}
    body = {"body": b64encode(b'{"invite": "\xff"}').decode(), "isBase64Encoded": True}

    reply = service.invoke(
        "api", {"rawPath": "/v1/login", "headers": {}, "requestContext": http} | body
    )

    assert reply["statusCode"] == 422
    with pytest.raises(Invalid, match="UTF-8"):
        service.operator.orgs.create("\udcff")


def test_commas_and_form_labels_are_taken_as_they_are_meant(service, silo, store):
    store.objects = {"a": b"1"}
    form = {"Content_Type": "application/x-www-form-urlencoded"}
    assert call(silo, "POST", "/v1/orgs", {"name": "a, b"}, **form).status == 200
    inside = Silo(service.url, silo.api.token, "a, b")

    service.imported(store, "c,d,", inside)

    assert call(silo, "GET", "/v1/dataset?org=a,%20b&ref=c,d,").json()["name"] == "c,d,"


def test_a_stranger_learns_nothing_from_a_malformed_request(silo):
    assert call(silo, "POST", "/v1/orgs", {}, Authorization="Bearer wrong").status == 401


def test_a_repeat_gets_the_first_reply_which_is_not_stored_readable(service, silo):
    def create(name, sdk=silo):
        return call(sdk, "POST", "/v1/tokens", {"name": name}, Idempotency_Key="one")

    first, again = create("ci").json(), create("ci").json()

    assert first == again
    assert sorted(token.name for token in silo.tokens.list()) == ["bootstrap", "ci"]
    secret = first["token"].rpartition("_")[2]
    assert secret not in str(whole_table())
    assert secret.encode().hex() not in str(whole_table())
    assert create("other").json()["field"] == "Idempotency-Key"
    assert create("ci", service.user("ada@example.com")).json()["id"] != first["id"]


def test_a_removed_member_gets_no_old_reply(service, silo):
    ada = service.user("ada@example.com", role="owner")
    request = ("POST", "/v1/clusters", {"name": "gpu"})
    assert call(ada, *request, Idempotency_Key="k").status == 200

    silo.members.remove("ada@example.com")

    assert call(ada, *request, Idempotency_Key="k").status == 404


def test_a_refused_request_frees_its_key(silo):
    assert call(silo, "POST", "/v1/orgs", {"name": "default"}, Idempotency_Key="k").status == 409
    assert call(silo, "POST", "/v1/orgs", {"name": "other"}, Idempotency_Key="k").status == 200


def test_a_repeat_does_not_run_beside_the_first(service):
    def first():
        with pytest.raises(idempotency.StillRunning):
            idempotency.once(service.cloud, b"token", "k", b"request", pytest.fail)
        return b"reply"

    assert idempotency.once(service.cloud, b"token", "k", b"request", first) == b"reply"


def test_the_sdk_rides_out_a_lost_reply_and_a_running_request(service, silo):
    invite, tries = silo.members.add("ada@example.com").invite, count()

    def lossy(request):
        attempt = next(tries)
        if attempt == 1:
            return 409, {"Retry-After": "1"}, b'{"detail": "Still running."}'
        url, headers = service.url + request.path, dict(request.headers)
        reply = urllib3.request("POST", url, body=request.body, headers=headers)
        return (reply.status, {}, reply.data) if attempt else (504, {}, b"Gateway Timeout")

    with serving(lossy) as url:
        token = sign_in(url, invite).token

    assert [made.name for made in Silo(service.url, token).tokens.list()] == ["login"]


def test_the_sdk_waits_only_once_for_a_request_that_never_ends(monkeypatch):
    clock, waits = [0.0], SimpleNamespace()
    waits.monotonic = lambda: clock[0]
    waits.sleep = lambda seconds: clock.append(clock.pop() + seconds)
    monkeypatch.setattr(api, "time", waits)
    monkeypatch.setattr(api, "PAUSES", (0, 0, 0))
    running = 409, {"Retry-After": "1"}, b'{"detail": "Still running."}'
    with serving(lambda request: running) as url, pytest.raises(Unavailable, match="Still running"):
        Silo(url, "token").orgs.create("new")
    assert api.RUNNING_SECONDS <= clock[0] < api.RUNNING_SECONDS + 1


def test_an_upload_outlasts_an_outage_that_one_call_would_not(service, silo, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "PAUSES", (0,))
    signings = count()

    def flaky(request):
        if request.path.endswith("/links") and next(signings) < 3:
            return 503, {}, b"Service Unavailable"
        url, headers = service.url + request.path, dict(request.headers)
        reply = urllib3.request(request.command, url, body=request.body, headers=headers)
        return reply.status, {}, reply.data

    with serving(flaky) as url:
        Silo(url, silo.api.token).uploads.from_folder(write_tree(tmp_path / "data", {"a": b"1"}))
    service.drain()
    assert (silo.datasets.get("data").state, next(signings) > 3) == ("stored", True)


def test_login_warns_only_of_settings_that_would_override_it(service, silo, tmp_path):
    shell = Shell({"XDG_CONFIG_HOME": str(tmp_path), "SILO_URL": service.url})
    login = partial(shell.run, "login", service.url, input=silo.api.token)
    assert "unset" not in login().stderr
    assert "First unset SILO_ORG," in login(env={"SILO_ORG": "other"}).stderr
    shell.run("org", "create", "vision")
    shell.run("org", "use", "vision")
    assert shell.json("whoami")["org"] == "vision"


def test_posts_that_only_read_write_nothing(service, silo, store, tmp_path):
    store.objects = {"a": b"1"}
    dataset, keeper = service.imported(store), service.keeper(tmp_path)
    keeper.check_in()

    def attempts():
        return [item for item in whole_table() if item["record"]["S"] == "Attempt"]

    before = attempts()
    keeper.check_in()
    silo.api.call("POST", f"/versions/{dataset.version_id}/links", list, {"spans": []})

    assert before
    assert attempts() == before


def test_activity_says_who_did_what(service, silo, store, tmp_path):
    store.objects = {"a": b"1"}
    ada, outsider = service.user("ada@example.com"), service.user("eve@example.com", "other")
    service.pulled(service.imported(store, "images", ada).ref, service.keeper(tmp_path), ada)
    call(silo, "PUT", "/v1/dataset/access?ref=images", {"access": "public"})
    call(ada, "DELETE", "/v1/dataset?ref=images")

    told = [(a["by"], a["type"], a["subject"]) for a in shell_for(ada).json("activity")]

    wanted = [
        ("ada@example.com", "Dataset Deleted", "images"),
        ("operator@example.com", "Dataset Made Public", "images"),
        (None, "Cache Available", "images@1 on gpu"),
        ("ada@example.com", "Cache Queued", "images@1 on gpu"),
        ("ada@example.com", "Import Started", "images@1"),
    ]
    assert [entry for entry in told if entry in wanted] == wanted
    assert not any("images" in entry.subject for entry in outsider.activity.list())


def test_the_api_starts_without_the_console():
    check = "import sys, silo.handlers.api; sys.exit('jinja2' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_an_old_secret_does_not_open_a_kept_reply_without_its_key(service):
    def once(key, reply=b""):
        return idempotency.once(service.cloud, b"token", key, b"", lambda: reply)

    def ids():
        return {row["id"]["S"] for row in whole_table() if "nonce" in row}

    table = service.cloud.table
    once("lost", b"a new token")
    [theirs] = ids()
    once("guess")
    [ours] = ids() - {theirs}
    kept, own = (table.get(idempotency.Attempt, id=id) for id in (theirs, ours))

    table.write(Update(own, set={"nonce": kept.nonce, "reply": kept.reply}))

    assert once("lost") == b"a new token"
    assert once("guess") != b"a new token"


@pytest.mark.parametrize("key", ["1", "0123456789abcdef0123456789abcdef"])
def test_the_inviter_cannot_replay_a_login_by_guessing_its_key(silo, key):
    def login(**fields):
        return call(silo, "POST", "/v1/login", fields, Idempotency_Key=key)

    plain, guarded = (silo.members.add(f"{name}@example.com").invite for name in "ab")
    secret = "known only to the one invited, b"
    assert login(invite=plain, retry_secret="short").json()["field"] == "retry_secret"
    assert login(invite=plain).status == 200
    first = login(invite=guarded, retry_secret=secret).json()

    assert login(invite=guarded, retry_secret=secret).json()["token"] == first["token"]
    assert login(invite=plain).status == 401
    assert login(invite=guarded).status == 401
    assert login(invite=guarded, retry_secret=secret.upper()).status == 401
