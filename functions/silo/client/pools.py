"""Connections, through the site's proxy and with its certificates where it has them."""

import os
from functools import cache
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.util import parse_url

_TIMEOUT = urllib3.Timeout(connect=10, read=40)


def pool_for(url: str) -> urllib3.PoolManager:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return _pool(None)
    from urllib.request import getproxies, proxy_bypass

    target = parse_url(url)
    direct = target.host in ("127.0.0.1", "localhost") or proxy_bypass(target.netloc or "")
    return _pool(None if direct else getproxies().get(target.scheme or ""))


@cache
def _pool(proxy: str | None) -> urllib3.PoolManager:
    # Callers retry, and follow no redirect: a token must not travel to another host.
    options: dict[str, Any] = {"maxsize": 32, "timeout": _TIMEOUT, "retries": False}
    # Otherwise OpenSSL's own apply: the system's, SSL_CERT_FILE and SSL_CERT_DIR.
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    options["ca_certs"] = bundle or None
    if proxy is None:
        return urllib3.PoolManager(**options)
    address = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address.url, proxy_headers=login, **options)


# Forked workers must not share their parent's keep-alive sockets.
os.register_at_fork(after_in_child=_pool.cache_clear)
