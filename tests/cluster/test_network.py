"""A site that reaches the service only through a proxy, under its own certificate authority."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from tests.support.programs import need


@pytest.fixture
def proxy(service, tmp_path):
    """Answers for https://silo.test, which no resolver knows."""
    key, certificate = tmp_path / "key.pem", tmp_path / "site.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=silo.test"
    names = ("-addext", "subjectAltName=DNS:silo.test", "-keyout", key, "-out", certificate)
    subprocess.run([need("openssl"), *request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    class Tunnel(StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with (
                suppress(OSError),
                tls.wrap_socket(self.request, server_side=True) as near,
                socket.create_connection(("127.0.0.1", urlsplit(service.url).port)) as far,
            ):
                other = {near: far, far: near}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", certificate
        server.shutdown()


def test_a_pull_goes_through_the_proxy_and_trusts_the_sites_authority(site, proxy, monkeypatch):
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    site.stored("data", {"a": b"one"})
    url, certificate = proxy
    env = {"SILO_URL": "https://silo.test", "HTTPS_PROXY": url}
    env |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), "")
    assert "CERTIFICATE_VERIFY_FAILED" in site.owner.run("pull", "data", env=env, code=1).stderr
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        site.owner.run("pull", "data", env=env | {variable: certificate})
    assert site.states() == {"data@1": "available"}
