"""Times each command, and each API route behind it, on a small and a tenfold organisation.

    python -m tests.benchmarks.breadth

Small is 10 datasets and members, and 1,000 files in a version. Commands are the SDK's calls and
little else. They go through a proxy here, which counts and times their requests.
"""

import statistics
import time
from collections import defaultdict
from urllib.parse import urlsplit

import urllib3

from silo.client import Silo
from silo.handlers.api import app
from silo.handlers.api.routes import all_routes
from tests.benchmarks.rig import rig
from tests.benchmarks.workloads import small
from tests.support.programs import Shell
from tests.support.trees import write_tree
from tests.support.web import serving

BUCKET = "s3://source/{org} --endpoint {minio} --access-key-id {key}"
COMMANDS = f"""
--help
whoami
console
doctor
org list
org quota
org trust-policy
member add new@example.com
member list
member remove new@example.com
token create ci
token list
dataset import {BUCKET} --name data --wait
dataset upload files --name data --replace-source --exclude 000/0000001.bin --wait
dataset inbox drop
dataset list
dataset show data
dataset versions data
dataset diff data
dataset ls data 000/
dataset ls data -r
dataset cat data 000/0000002.bin
dataset download data copy
dataset verify data
dataset share data --public
dataset delete data@1 --yes
dataset restore data@1
cluster list
cluster show gpu
cluster set gpu --max-bytes 1TB
pull data
cache add data --cluster gpu --wait
cache list
cache pin data --cluster gpu
cache verify data
cache evict --dry-run
path data
exec data -- true
locate dataset data
mount data --for docker
cache unpin data --cluster gpu
container create dev --cluster gpu
container mount dev data
container start dev -- true
container list
container delete dev
stage job.isc
run job.isc
results list
results show {{org}}
results get {{org}}
results find root/results
results prune
results delete {{org}} --yes
activity
cache remove data --cluster gpu
cluster rotate gpu
cluster revoke gpu
"""
JOB = b'dataset_id = "data"\ncommand = "cp -r --no-preserve=mode /data/. $RESULT_DIR/model"\n'


class Proxy:
    def __init__(self, url):
        self.url, self.count, self.routes = url, 0, defaultdict(list)

    def __call__(self, request):
        started = time.perf_counter()
        reply = urllib3.request(
            request.command,
            self.url + request.path,
            body=request.body,
            headers=dict(request.headers),
            redirect=False,
        )
        path = urlsplit(request.path).path
        for route in all_routes(app):
            if route.method == request.command and route.rule.match(path):
                self.routes[f"{route.method} {route.path}"].append(time.perf_counter() - started)
                break
        self.count += 1
        return reply.status, {"Content-Type": reply.headers.get("Content-Type", "")}, reply.data


def measure(scratch, minio, stack, scale):
    org = stack.silo.orgs.create(f"times{scale}").name
    silo, folder = Silo(stack.silo.api.url, stack.silo.api.token, org), scratch / org
    small(folder / "files", 1000 * scale)
    files = (path for path in (folder / "files").rglob("*") if path.is_file())
    minio.fill(
        "source", {f"{org}/{p.relative_to(folder / 'files')}": p.read_bytes() for p in files}
    )
    write_tree(folder, {"job.isc": JOB, "one/file": b"1"})
    for number in range(10 * scale):
        silo.members.add(f"{number}@example.com")
        last = silo.uploads.from_folder(folder / "one", name=f"dataset {number}")
    silo.datasets.wait(last)
    proxy, timings = Proxy(silo.api.url), {}
    with serving(proxy) as url:
        env = {"SILO_URL": url, "SILO_TOKEN": silo.api.token, "SILO_ORG": org, "SILO_RUN_ID": org}
        env |= {"SILO_CLUSTER_TOKEN": silo.clusters.register("gpu").token}
        env |= {"SILO_ROOT": str(folder / "root"), "SILO_SOURCE_SECRET_ACCESS_KEY": minio.secret}
        for command in COMMANDS.strip().splitlines():
            words = command.format(org=org, minio=minio.url, key=minio.key_id).split()
            before, started = proxy.count, time.perf_counter()
            code = None if command == "doctor" else 0  # It finds that no agent is running.
            Shell(env).run(*words, cwd=folder, code=code, text=False, input=b"")
            timings[command] = time.perf_counter() - started, proxy.count - before
    return timings, {route: statistics.median(times) for route, times in proxy.routes.items()}


def main():
    with rig() as running:
        (few, few_routes), (many, many_routes) = (measure(*running, scale) for scale in (1, 10))
    print(f"{'command':44} seconds, requests: small   tenfold")
    for command, (seconds, requests) in few.items():
        then, more = many[command]
        print(f"{command[:56]:56} {seconds:5.2f} {requests:3}  {then:5.2f} {more:3}")
    print(f"\n{'route':50} ms: small  tenfold")
    for route, seconds in sorted(few_routes.items()):
        print(f"{route:56} {seconds * 1000:4.0f} {many_routes.get(route, 0) * 1000:8.0f}")
    missed = {f"{route.method} {route.path}" for route in all_routes(app)} - set(few_routes)
    print("\nNot reached:", ", ".join(sorted(missed)))


if __name__ == "__main__":
    main()
