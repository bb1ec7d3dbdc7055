"""On AWS a source must be HTTPS at a public address. No test here opens a connection."""

import socket
import subprocess
import sys

import pytest

from silo.model.errors import Invalid
from silo.sources.web import Web, is_public

PRIVATE = ["127.0.0.1", "10.1.2.3", "169.254.169.254", "100.64.0.1", "0.0.0.0", "224.0.0.1"]
PRIVATE += ["::1", "fd00:ec2::254", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]


@pytest.fixture
def fetch(monkeypatch):
    def connect(self, address):
        pytest.fail(f"dialled {address}")

    monkeypatch.setattr(socket.socket, "connect", connect)
    web = Web(allow_private=False)
    return lambda url: web.run(web.get(url, dict, 100))


@pytest.mark.parametrize("address", PRIVATE)
def test_a_name_that_resolves_to_a_private_address_is_refused(fetch, monkeypatch, address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    where = (address, 443, 0, 0) if ":" in address else (address, 443)
    answer = [(family, socket.SOCK_STREAM, 6, "", where)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: answer)
    with pytest.raises(Invalid, match="public address"):
        fetch("https://store.example/data")


def test_a_private_address_given_as_such_is_refused(fetch):
    with pytest.raises(Invalid, match="public address"):
        fetch("https://127.0.0.1:1/data")


def test_plain_http_is_refused(fetch):
    with pytest.raises(Invalid, match="HTTPS"):
        fetch("http://store.example/data")


def test_public_addresses_pass():
    assert all(map(is_public, ["52.216.0.1", "2600:1fa0::1", "::ffff:52.216.0.1"]))


def test_a_redirect_is_not_followed(silo, store):
    store.tamper = lambda request, key, reply: (307, {"Location": f"{store.url}/data/x"}, b"")
    with pytest.raises(Invalid, match="307"):
        silo.imports.from_bucket("data", endpoint=store.url)
    assert not [request for request in store.requests if request.path == "/data/x"]


def test_the_api_starts_without_the_http_client():
    script = "import sys, silo.handlers.api; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
