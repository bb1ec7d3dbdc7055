"""Two ways to use the console: plain HTTP with cookies, and a real browser."""

import re
from contextlib import contextmanager

import requests
from playwright.sync_api import sync_playwright

from tests.support.programs import need

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


class Visitor:
    def __init__(self, url):
        self.url, self.http, self.csrf = url, requests.Session(), ""
        self.http.trust_env = False

    def get(self, path, status=200, **options):
        return self._checked(self.http.get(self.url + path, **options), status)

    def post(self, path, status=200, headers=None, **fields):
        fields = {"csrf": self.csrf} | fields
        return self._checked(self.http.post(self.url + path, fields, headers=headers), status)

    def signed_in(self, secret):
        self.post("/sign-in", secret=secret)
        return self

    def _checked(self, reply, status):
        assert status in (None, reply.status_code), f"{reply.status_code}: {reply.text}"
        if found := re.search(r'name="csrf" value="(\w+)"', reply.text):
            self.csrf = found[1]
        return reply
