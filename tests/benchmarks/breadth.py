"""Times every command, SDK call and API route in local mode, on a small input and a tenfold one.

    python -m tests.benchmarks.breadth [CHAPTER...]

The chapters, and their sizes, are in breadth_steps.py. A run of them all fails if anything was
neither timed nor excused in UNTIMED. Proxies count the requests to the API, and the API's to the
table. They add about a millisecond to each.
"""

import inspect
import shlex
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import urllib3

from silo.client import Silo
from silo.handlers.api import app
from silo.handlers.api.routes import all_routes
from silo.local.process import aws_session
from tests.benchmarks.breadth_steps import CHAPTERS
from tests.cli.reference import commands
from tests.support.fake_hub import FakeHub
from tests.support.programs import Shell, local_up
from tests.support.web import serving

UNTIMED = {"silo demo": "It takes no input, so it has no tenfold size."}


class Meter:
    """`samples` holds the seconds, API requests and table requests of each thing measured."""

    def __init__(self, url):
        self.samples, self._url = defaultdict(list), url
        self._counts, self._one_at_a_time = Counter(), threading.Lock()
        self._http = urllib3.PoolManager(maxsize=8)

    @contextmanager
    def measuring(self, name):
        before, started = self._counts.copy(), time.perf_counter()
        yield
        made = self._counts - before
        self.samples[name].append((time.perf_counter() - started, made["api"], made["table"]))

    def to_api(self, request):
        path = urlsplit(request.path).path
        routes = (r for r in all_routes(app) if r.method == request.command and r.rule.match(path))
        name = f"{request.command} {next((route.path for route in routes), path)}"
        with self._one_at_a_time, self.measuring(name):
            return self._forward(request, "api")

    def to_table(self, request):
        return self._forward(request, "table")

    def _forward(self, request, kind):
        self._counts[kind] += 1
        url, headers = self._url + request.path, dict(request.headers)
        reply = self._http.request(
            request.command, url, body=request.body, headers=headers, redirect=False
        )
        kept = {k: v for k, v in reply.headers.items() if k.lower() != "content-length"}
        return reply.status, kept, reply.data


class Bench(ExitStack):
    """What a chapter works with. Calls through `run` and `sdk` are timed; those of `silo` not."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="silo-bench-")))
        self.hub = self.enter_context(FakeHub())
        self.stack = self.enter_context(local_up(self.folder / "stack"))
        self.silo = Silo(self.stack.silo.api.url, self.stack.silo.api.token, "default")
        self.silo.clusters.remove("local")  # Or its heartbeats would be counted.
        self.meter = Meter(self.silo.api.url)
        self._set_on_functions("api", AWS_ENDPOINT_URL_DYNAMODB=self._serve(self.meter.to_table))
        self._set_on_functions("api", "plan", "copy", SILO_HUB_ENDPOINT=self.hub.url)
        self.url = self._serve(self.meter.to_api)
        self.proxied = Silo(self.url, self.silo.api.token, "default")
        self.shell = Shell({"SILO_URL": self.url, "XDG_CONFIG_HOME": str(self.folder)})
        self.sdk = SimpleNamespace(**{part: self._timed_part(part) for part in _sdk_parts()})
        self.silo.datasets.wait(self.silo.uploads.from_folder(Path(__file__).parent, name="warm"))
        self.run(f"login {self.url}", input=self.silo.api.token)

    def run(self, script, **options):
        """Runs each line as a command, and returns the last one's output."""
        for line in map(str.strip, script.strip().splitlines()):
            words = shlex.split(line)
            shown = " ".join(word for word in words if not any(map(str.isdigit, word)))
            with self.meter.measuring(f"silo {shown}"):
                done = self.shell.run(*words, cwd=self.folder, errors="replace", **options)
        return done.stdout

    def _timed_part(self, part):
        def timed(name, /, *args, **options):
            with self.meter.measuring(f"{part}.{name}"):
                result = getattr(getattr(self.proxied, part), name)(*args, **options)
                return list(result) if isinstance(result, Iterator) else result

        names = _methods(getattr(self.proxied, part))
        return SimpleNamespace(**{name: partial(timed, name) for name in names})

    def _serve(self, answer):
        return self.enter_context(serving(answer))

    def _set_on_functions(self, *handlers, **variables):
        functions = aws_session().client("lambda", endpoint_url=self.silo.api.url)
        for function in functions.list_functions()["Functions"]:
            if function["Handler"].split(".")[2] in handlers:
                functions.update_function_configuration(
                    FunctionName=function["FunctionName"],
                    Environment={"Variables": function["Environment"]["Variables"] | variables},
                )


def _sdk_parts():
    return [name for name, part in vars(Silo).items() if isinstance(part, cached_property)]


def _methods(part):
    return [name for name, _ in inspect.getmembers(part, inspect.ismethod) if name[0] != "_"]


def missed(timed):
    silo = Silo("http://127.0.0.1", "unused")
    everything = [
        *(path for path, _ in commands()),
        *(f"{part}.{name}" for part in _sdk_parts() for name in _methods(getattr(silo, part))),
        *(f"{route.method} {route.path}" for route in all_routes(app)),
    ]
    covered = [f"{name} " for name in (*timed, *UNTIMED)]  # A command is followed by its options.
    return [name for name in everything if not any(c.startswith(f"{name} ") for c in covered)]


def measure(chapters, scale):
    with Bench(scale) as bench:
        for name in chapters:
            CHAPTERS[name](bench)
        return {name: _summary(samples) for name, samples in bench.meter.samples.items()}


def _summary(samples):
    seconds, api, table = zip(*samples, strict=True)
    return statistics.median(seconds), max(api), max(table)


def show(small, tenfold):
    print(f"{'':56}{'small':>20}{'tenfold':>20}\n{'':56}" + "      ms   API table" * 2)
    for name in sorted(small.keys() & tenfold.keys(), key=lambda name: (name[0].isupper(), name)):
        sizes = small[name], tenfold[name]
        cells = "".join(f"{seconds * 1000:8.0f}{api:6}{table:6}" for seconds, api, table in sizes)
        grows = any(many > 3 * max(few, 0.02) for few, many in zip(*sizes, strict=True))
        print(f"{name[:55]:56}{cells}{'  grows' if grows else ''}")


def main(chapters):
    if unknown := set(chapters) - set(CHAPTERS):
        sys.exit(f"There is no chapter {min(unknown)}. Choose from: {' '.join(CHAPTERS)}")
    small, tenfold = (measure(chapters or CHAPTERS, scale) for scale in (1, 10))
    show(small, tenfold)
    if not chapters:
        print(*(f"Not timed: {name}. {reason}" for name, reason in UNTIMED.items()), sep="\n")
        if untimed := missed(small.keys() & tenfold.keys()):
            sys.exit(f"Neither timed nor excused: {', '.join(untimed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
