"""The chapters of the breadth benchmark. Each makes what it needs, and then uses it.

The small input is 5 of each thing, 2 clusters, and 500 files of 1 kB in a version.
"""

import json
import os
import subprocess
import threading
from unittest.mock import patch

import urllib3

from silo.client.accounts import sign_in
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.store.folder import LocalFolder
from tests.prepare import kit
from tests.support.fake_store import FakeStore
from tests.support.programs import local_up, until
from tests.support.trees import noise, write_tree
from tests.support.web import serving

ROLE = "arn:aws:iam::123456789012:role/reader"
JOB = b'dataset_id = "job"\ncommand = "cp -r --no-preserve=mode /data/. $RESULT_DIR/model"\n'


def accounts(bench):
    silo, sdk = bench.silo, bench.sdk
    for number in _each(bench):
        silo.members.add(f"{number}@example.com")
        silo.tokens.create(f"token {number}")
    for number in range(bench.scale):
        silo.orgs.create(f"org{number}")
    sdk.orgs.create("by-sdk")
    sdk.orgs.list()
    sdk.orgs.limits()
    sdk.orgs.set_quota("1 TB")
    sdk.orgs.trust()
    sdk.orgs.allow_role(ROLE)
    invite = sdk.members.add("sdk@example.com").invite
    elsewhere = patch.dict(os.environ, XDG_CONFIG_HOME=str(bench.folder / "guest"))
    with elsewhere, bench.meter.measuring("sign_in"):
        sign_in(bench.url, invite)
    sdk.members.list()
    sdk.members.remove("sdk@example.com")
    sdk.tokens.identity()
    sdk.tokens.console_link()
    sdk.tokens.revoke(sdk.tokens.create("sdk").id)
    sdk.tokens.list()
    sdk.activity.list()
    _get(bench, "/v1/openapi.json")
    bench.run(f"""
        --help
        whoami
        console
        org create by-command
        org list
        org use default
        org quota
        org trust-policy
        org allow-role {ROLE} --revoke
        member add new@example.com
        member list
        member remove new@example.com
        token create ci
        token list
        token revoke {silo.tokens.create("lost").id}
        activity
    """)


def imports(bench):
    sdk, store = bench.sdk, bench.enter_context(FakeStore())
    store.objects = _files(bench)
    bench.hub.commit(dict(list(store.objects.items())[: 5 * bench.scale]))
    sdk.datasets.wait(sdk.imports.from_hub("hf://datasets/acme/corpus"))
    sdk.imports.inbox("by-sdk")
    bench.run(f"""
        dataset inbox drop
        dataset import s3://data --endpoint {store.url} --anonymous --name imported --wait
    """)

    readable = threading.Event()

    def hold(request, key, reply):
        """An import can be cancelled only while it runs."""
        if key == "0/1.bin":
            readable.wait()
        return reply

    store.tamper = hold
    sdk.imports.from_bucket("data", name="held", endpoint=store.url)
    sdk.datasets.cancel("held")
    sdk.datasets.retry("held")
    bench.run("""
        dataset cancel held
        dataset retry held
    """)
    bench.silo.datasets.cancel("held")
    readable.set()


def datasets(bench):
    silo, sdk = bench.silo, bench.sdk
    for number in _each(bench):
        _upload(bench, f"dataset {number}", {"a": b"a"})
        _upload(bench, "history", {"a": b"%d" % number})
    folder = write_tree(bench.folder / "data", _files(bench))
    first = silo.datasets.wait(sdk.uploads.from_folder(folder))
    bench.run("dataset upload data --name again --wait")
    for path in list(folder.glob("0/*"))[: 5 * bench.scale]:
        path.write_bytes(b"changed")
    silo.datasets.wait(silo.uploads.from_folder(folder))
    sdk.datasets.get("data")
    sdk.datasets.list()
    sdk.datasets.versions("history")
    sdk.datasets.diff("data")
    sdk.datasets.ls("data", "0")
    sdk.datasets.read("data", "0/0.bin")
    sdk.datasets.download("data", bench.folder / "by-sdk")
    sdk.datasets.verify("data")
    sdk.datasets.share("data", "public")
    sdk.datasets.delete("history")
    sdk.datasets.restore("history")
    bench.run("""
        dataset list
        dataset show data
        dataset versions history
        dataset diff data
        dataset ls data
        dataset ls data --recursive
        dataset cat data 0/0.bin
        dataset download data by-command
        dataset verify data
        dataset share data --private
        dataset delete history --yes
        dataset restore history
    """)
    bench.proxied.api.call("POST", f"/versions/{first.version_id}/damage", dict)


def clusters(bench):
    silo, sdk = bench.silo, bench.sdk
    names = [silo.clusters.register(f"cluster{n}").name for n in range(2 * bench.scale)]
    silo.orgs.create("guest")
    _cluster(bench, "gpu")
    _upload(bench, "cached", _files(bench))
    sdk.clusters.register("sdk")
    sdk.clusters.get("gpu")
    sdk.clusters.list()
    sdk.clusters.configure("gpu", max_bytes=10**12)
    sdk.clusters.share("sdk", "guest")
    sdk.clusters.unshare("sdk", "guest")
    sdk.caches.transfers("cached")
    sdk.caches.add("cached", names, follow=True)
    sdk.caches.following("cached")
    sdk.caches.unfollow("cached", names[0])
    bench.run("pull cached")
    silo.caches.add("cached", ["gpu"], follow=True)
    sdk.caches.list()
    sdk.caches.locate("cached")
    sdk.caches.pin("cached", "gpu")
    sdk.caches.unpin("cached", "gpu")
    bench.run("""
        cluster register command
        cluster list
        cluster show gpu
        cluster set gpu --max-bytes none
        cluster share command --with guest
        cluster unshare command --with guest
        cache add cached --cluster gpu --wait
        cache list
        cache list --cluster gpu
        cache pin cached --cluster gpu
        cache following cached
        cache unfollow cached --cluster gpu
        cache verify cached
        path cached
        exec cached -- true
        locate dataset cached
        mount cached --for docker
        cache unpin cached --cluster gpu
        cache evict --free 1
    """)
    sdk.caches.remove("cached", names[0])
    bench.run("cache remove cached --cluster gpu")
    _upload(bench, "for the agent", _files(bench))
    wanted = silo.caches.add("for the agent", ["gpu"])
    with bench.meter.measuring("silo agent (until a cache is filled)"):
        agent = bench.shell.start("agent", stderr=subprocess.DEVNULL)
        bench.callback(agent.kill)
        sdk.caches.wait(wanted)
    bench.run("doctor")
    sdk.clusters.revoke("gpu")
    agent.wait()  # It asks what to delete, and ends.
    sdk.clusters.rotate("gpu")
    sdk.clusters.remove("sdk")
    bench.run("""
        cluster rotate command
        cluster revoke command
        cluster remove gpu
    """)


def containers(bench):
    silo, sdk = bench.silo, bench.sdk
    [dataset, *_] = _cluster(bench, "workbench")
    for number in _each(bench):
        silo.containers.create(f"box{number}", "workbench", dataset=dataset)
    sdk.containers.create("sdk", "workbench")
    sdk.containers.choices("sdk")
    sdk.containers.mount("sdk", dataset)
    sdk.containers.get("sdk")
    sdk.containers.list()
    bench.run(f"""
        container create dev --cluster workbench
        container mount dev {dataset}
        container start dev -- true
        container show dev
        container list
    """)
    shells = [
        bench.shell.start(
            "container", "start", name, "--", "sleep", "60", stderr=subprocess.DEVNULL
        )
        for name in ("sdk", "dev")
    ]
    until(lambda: all(silo.containers.get(name).state == "running" for name in ("sdk", "dev")))
    sdk.containers.stop("sdk")
    bench.run("container stop dev")
    for shell in shells:
        shell.wait()
    sdk.containers.delete("sdk")
    bench.run("container delete dev")


def results(bench):
    silo, sdk = bench.silo, bench.sdk
    _cluster(bench, "trainer", caches=False)
    _upload(bench, "job", _files(bench))
    described = {"origin": "here", "experiment": "trial", "user": "ada"}
    small = LocalFolder(write_tree(bench.folder / "small", {"model/a": b"a"}))
    for number in _each(bench):
        silo.results.push(small, described | {"run": f"run{number}"})
    sdk.results.push(LocalFolder(bench.folder / "job"), described | {"run": "sdk"})
    result = sdk.results.stored("sdk")
    sdk.results.get("sdk")
    sdk.results.or_dataset("sdk")
    sdk.results.list()
    sdk.results.write_zip(result, len)
    sdk.results.save_zip(result, bench.folder)
    _get(bench, "/v1/results/sdk/zip")
    sdk.results.delete("sdk")
    write_tree(bench.folder, {"job.isc": JOB})
    run = json.loads(bench.run("stage job.isc\nrun job.isc --json"))["id"]
    bench.run(f"""
        results push job --experiment pushed
        results list
        results show {run}
        results get {run}
        results find trainer/results
        results prune
        results delete {run} --yes
    """)


def prepare(bench):
    sdk, records = bench.sdk, kit.texts(*["A short document about data."] * 1000 * bench.scale)
    config = bench.folder / kit.Bench(bench.folder).config_file(records)
    _upload(bench, "raw", {"raw.jsonl": kit.jsonl(records)})
    sdk.preparations.lineage(bench.silo.datasets.wait(sdk.preparations.start("raw", config)))
    bench.run(f"""
        prepare --template chat
        prepare --config {config.name} --preview
        prepare --config {config.name}
        dataset prepare raw --config {config.name} --name samples --wait
        dataset lineage samples
    """)


def kubernetes(bench):
    """The API server is a stand-in, so that only the command is timed."""
    claim = {"metadata": {"name": "data"}, "spec": {"volumeName": "nfs"}}
    spec = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "containers": [{"name": "main", "volumeMounts": [{"name": "data", "mountPath": "/mnt"}]}],
    }
    running = {"spec": spec, "status": {"phase": "Running"}}
    names = ["trainer", *(f"other-{number}" for number in _each(bench))]
    replies = {
        "data": claim | {"status": {"phase": "Bound"}},
        "nfs": {"metadata": {"name": "nfs"}, "spec": {"nfs": {"server": "nfs", "path": "/a"}}},
        "pods": {"metadata": {}, "items": [running | {"metadata": {"name": n}} for n in names]},
    }

    def answer(request):
        return 200, {}, json.dumps(replies[request.path.split("?")[0].split("/")[-1]]).encode()

    config = {
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "clusters": [{"name": "main", "cluster": {"server": bench.enter_context(serving(answer))}}],
        "users": [{"name": "main", "user": {"token": "any"}}],
    }
    write_tree(bench.folder, {"kubeconfig": json.dumps(config).encode()})
    bench.run("locate pvc data\nlocate pod trainer", env={"KUBECONFIG": "kubeconfig"})


def admin(bench):
    """Comes last, since it stops the stack, to time a start with all that is in the table."""
    keys = {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": "local"}
    deployer = keys | {"AWS_ENDPOINT_URL": bench.silo.api.url, "AWS_REGION": "us-east-1"}
    deployer["XDG_CONFIG_HOME"] = bench.folder / "deployer"
    bench.run("admin bootstrap --email deployer@example.com", env=deployer)
    bench.run("admin smoke-test")
    bench.stack.process.terminate()
    bench.stack.process.wait()
    with bench.meter.measuring("silo local up"):
        bench.enter_context(local_up(bench.stack.folder))


CHAPTERS = {
    chapter.__name__: chapter
    for chapter in (
        accounts,
        imports,
        datasets,
        clusters,
        containers,
        results,
        prepare,
        kubernetes,
        admin,
    )
}


def _each(bench):
    return range(5 * bench.scale)


def _files(bench):
    return {f"{n // 500}/{n}.bin": noise(1000, n) for n in range(500 * bench.scale)}


def _upload(bench, name, files):
    started = bench.silo.uploads.from_folder(write_tree(bench.folder / name, files))
    return bench.silo.datasets.wait(started)


def _cluster(bench, name, caches=True):
    """Makes the shell that of a new cluster. Returns the datasets that are cached there."""
    silo, root = bench.silo, bench.folder / name
    token = silo.clusters.register(name).token
    bench.shell.env |= {"SILO_CLUSTER_TOKEN": token, "SILO_ROOT": str(root)}
    keeper = Keeper(Root(root), silo.api.url, token)
    names = [f"{name}{number}" for number in _each(bench) if caches]
    for each in names:
        silo.uploads.from_folder(write_tree(bench.folder / "one", {"a": b"a"}), name=each)
        silo.caches.add(each, [name])
    while any(cache.state != "available" for cache in silo.caches.list(name)):
        for cache in keeper.check_in().wanted:
            keeper.provide(cache, lambda state, done: None)
    return names


def _get(bench, path):
    signed = {"Authorization": f"Bearer {bench.silo.api.token}"}
    assert urllib3.request("GET", bench.url + path, headers=signed).status == 200
