"""`silo locate pvc` and `silo locate pod`, against a real kube-apiserver and etcd."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count

import pytest
import urllib3
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from silo.cluster.locate import api
from silo.cluster.locate.api import Kubernetes
from silo.cluster.locate.claims import Folders, locate_claim
from silo.cluster.locate.pods import locate_pod
from silo.model.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized, Unavailable
from tests.support.programs import SILO, Shell, free_port, need

USUAL = Folders("mydatafs", "myresultsfs")
NFS = {"nfs": {"server": "nfs.example", "path": "/export/a"}}
NUMBERS = count()
LOCATE = Shell({}, (*SILO, "locate"))


@contextmanager
def running(folder, program, **flags):
    command = [program, *(f"--{key.replace('_', '-')}={value}" for key, value in flags.items())]
    with (
        open(folder / f"{program}.log", "w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = folder / "apiserver.crt"
        self.http = urllib3.PoolManager(ca_certs=str(self.certificate), retries=False, timeout=30)

    def request(self, method, path, body=None, token="admin"):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": f"application/{kind}"}
        return self.http.request(method, self.url + path, json=body, headers=headers)

    def send(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status < 300, response.data

    def wait_for(self, path, process=None, token="admin"):
        for _ in range(1200):
            with suppress(urllib3.exceptions.HTTPError):
                if self.request("GET", path, token=token).status == 200:
                    return
            if process and process.poll() is not None:
                break
            time.sleep(0.1)
        pytest.fail((self.folder / "kube-apiserver.log").read_text()[-3000:])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    for program in ("etcd", "kube-apiserver"):
        need(program)
    folder = tmp_path_factory.mktemp("kubernetes")
    (folder / "tokens").write_text("admin,admin,1,system:masters\nresearcher,researcher,2\n")
    (folder / "key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    server, etcd = Server(folder), f"http://127.0.0.1:{free_port()}"
    store = running(
        folder,
        "etcd",
        listen_client_urls=etcd,
        advertise_client_urls=etcd,
        listen_peer_urls="http://127.0.0.1:0",
        unsafe_no_fsync="true",
    )
    apiserver = running(
        folder,
        "kube-apiserver",
        etcd_servers=etcd,
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        endpoint_reconciler_type="none",
        secure_port=server.port,
        cert_dir=folder,
        token_auth_file="tokens",
        authorization_mode="RBAC",
        service_account_issuer=server.url,
        service_account_key_file="key",
        service_account_signing_key_file="key",
        service_cluster_ip_range="10.0.0.0/24",
        disable_admission_plugins="ServiceAccount",
    )
    with store, apiserver as process:
        server.wait_for("/readyz", process)
        yield server


class Project:
    """One namespace. No controller or kubelet runs, so this sets the statuses that they would."""

    def __init__(self, server, folder):
        self.server, self.name = server, f"project-{next(NUMBERS)}"
        self.path, self.kubeconfig = f"/api/v1/namespaces/{self.name}", folder / "kubeconfig"
        server.send("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        self.sign_in()

    def sign_in(self, token="admin", context="main", namespace=None, file=None, **cluster):
        usual = {"server": self.server.url, "certificate-authority": str(self.server.certificate)}
        target = {"cluster": "c", "user": "u", "namespace": namespace or self.name}
        config = {
            "current-context": context,
            "contexts": [{"name": context, "context": target}],
            "clusters": [{"name": "c", "cluster": cluster or usual}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
        (file or self.kubeconfig).write_text(yaml.safe_dump(config))

    def become_viewer(self):
        rules = [
            {
                "apiGroups": [""],
                "resources": ["pods", "persistentvolumeclaims"],
                "verbs": ["get", "list"],
            }
        ]
        binding = {
            "roleRef": {"kind": "Role", "name": "view"},
            "subjects": [{"kind": "User", "name": "researcher"}],
        }
        path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}"
        self.server.send("POST", f"{path}/roles", {"metadata": {"name": "view"}, "rules": rules})
        self.server.send("POST", f"{path}/rolebindings", {"metadata": {"name": "view"}, **binding})
        self.server.wait_for(f"{self.path}/pods", token="researcher")
        self.sign_in("researcher")

    def create(self, resource, name, spec, phase, **metadata):
        path = f"{self.path}/{resource}"
        self.server.send("POST", path, {"metadata": {"name": name, **metadata}, "spec": spec})
        self.server.send("PATCH", f"{path}/{name}/status", {"status": {"phase": phase}})

    def claim(self, name, source=None, volume=None, phase="Bound"):
        modes, room = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
        if source:
            volume = volume or f"{self.name}-{name}"
            spec = {"capacity": room, "claimRef": {"namespace": self.name, "name": name}}
            body = {"metadata": {"name": volume}, "spec": spec | modes | source}
            self.server.send("POST", "/api/v1/persistentvolumes", body)
        spec = {"resources": {"requests": room}, "volumeName": volume, **modes}
        self.create("persistentvolumeclaims", name, spec, phase)

    def pod(self, name, *containers, volumes=None, phase="Running", **metadata):
        """A mount's name is that of a claim, unless `volumes` has another source for it."""
        names = {mount["name"] for each in containers for mount in each["volumeMounts"]}
        sources = {n: {"persistentVolumeClaim": {"claimName": n}} for n in names} | (volumes or {})
        spec = {
            "nodeName": "gpu-1",
            "containers": containers or [container()],
            "volumes": [{"name": key, **source} for key, source in sources.items()],
        }
        self.create("pods", name, spec, phase, **metadata)


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    project = Project(server, tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(project.kubeconfig))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return project


def container(*mounts, name="main", **more):
    return {"name": name, "image": "service", "volumeMounts": mounts, **more}


def mount(name, path, **more):
    return {"name": name, "mountPath": path, **more}


def csi(driver, handle="handle", **attributes):
    return {"csi": {"driver": driver, "volumeHandle": handle, "volumeAttributes": attributes}}


def pvc(name="data"):
    return locate_claim(Kubernetes(), name, USUAL)


def pod(prefix="svc", folders=USUAL, **choices):
    return locate_pod(Kubernetes(), prefix, folders, **choices)


def test_ibms_example_takes_one_command_each(project):
    volume = "pvc-2007b8f2-cefb-431c-93bc-5b1c69658e69"
    export = f"/export/share1/wmla-wmla-mygpfs-{volume}"
    project.claim("wmla-mygpfs", {"nfs": {"server": "nfs.example", "path": export}}, volume)
    project.pod(
        "wmla-dlpd-74d979b5c5-dklgw",
        container(mount("wmla-logging", "/logs"), name="sidecar"),
        container(mount("wmla-logging", "/logs"), mount("wmla-mygpfs", "/gpfs"), name="dlpd"),
    )

    assert f"Data     {export}/mydatafs\n" in LOCATE.run("pvc", "wmla-mygpfs").stdout
    on_server = LOCATE.json("pvc", "pvc/wmla-mygpfs")
    in_pod = LOCATE.json("pod", "wmla-dlpd")

    for found, path in ((on_server, export), (in_pod, "/gpfs")):
        assert (found["volume"], found["kind"], found["server"]) == (volume, "nfs", "nfs.example")
        assert found["path"] == path
        assert found["data_path"] == f"{path}/mydatafs"
        assert found["results_path"] == f"{path}/myresultsfs"
    assert (in_pod["container"], in_pod["storage_path"]) == ("dlpd", export)


def test_options_choose_the_namespace_and_folders(project):
    project.claim("data", NFS)
    project.sign_in(namespace="elsewhere")

    missed = LOCATE.run("pvc", "data", "--json", code=1)
    assert missed.stdout == ""
    assert "no claim 'data' in namespace 'elsewhere'" in missed.stderr

    folders = ["--data-folder", "team/sets/", "--results-folder", "."]
    found = LOCATE.json("pvc", "data", "-n", project.name, *folders)
    assert (found["data_path"], found["results_path"]) == ("/export/a/team/sets", "/export/a")


ON_NODE = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["gpu-7"]}
LOCAL = {
    "local": {"path": "/mnt/nvme"},
    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [ON_NODE]}]}},
}
SUBDIR = {"server": "n", "share": "/s", "subdir": "${pvc.metadata.name}"}
AZURE = {"mgs-ip-address": "10.1.0.4", "fs-name": "lfs", "sub-dir": "${pvc.metadata.name}"}
NFS_CSI, EFS, GPFS = "nfs.csi.k8s.io", "efs.csi.aws.com", "spectrumscale.csi.ibm.com"


@pytest.mark.parametrize(
    ("source", "kind", "host", "path", "note"),
    [
        ({"nfs": {"server": "n", "path": "/"}}, "nfs", "n", "/", None),
        (csi(NFS_CSI, Server="n", Share="s/", subDir="/a"), "nfs", "n", "/s/a", None),
        (csi(NFS_CSI, **SUBDIR), "nfs", "n", "/s/data", None),
        (
            csi(NFS_CSI, **SUBDIR, **{"csi.storage.k8s.io/pvc/name": "first"}),
            *("nfs", "n", "/s/first", None),
        ),
        (csi("fsx.openzfs.csi.aws.com", DNSName="z", VolumePath="/f/v"), "nfs", "z", "/f/v", None),
        (csi(EFS, "fs-1"), "efs", "fs-1", "/", None),
        (csi(EFS, "efs:fs-1:/team"), "efs", "fs-1", "/team", None),
        (csi(EFS, "s3files:fs-1:/team"), "s3files", "fs-1", "/team", None),
        (csi(EFS, "fs-1::fsap-2"), "efs", "fs-1", None, "access point fsap-2"),
        (csi(EFS, "fs-1:/team:fsap-2"), "efs", "fs-1", None, "access point fsap-2"),
        (csi(GPFS, "0;2;17;0A:5F;;set;/ibm/fs1/set"), "gpfs", None, "/ibm/fs1/set", "no single"),
        (csi(GPFS, "17;0A:5F;path=/ibm/link"), "gpfs", None, "/ibm/link", "no single"),
        (csi(GPFS, "17;0A:5F;fileset=3;path=/ibm/link"), "gpfs", None, "/ibm/link", "no single"),
        (csi(GPFS, "17;0A:5F"), "csi", None, None, "cannot tell"),
        (csi("fsx.csi.aws.com", dnsname="d", mountname="abc"), "lustre", "d", "/abc", None),
        (csi("fsx.csi.aws.com", dnsname="d"), "lustre", "d", "/fsx", None),
        (csi("azurelustre.csi.azure.com", **AZURE), "lustre", "10.1.0.4", "/lfs/data", None),
        (csi("lustre.csi.storage.gke.io", ip="g", filesystem="fs"), "lustre", "g", "/fs", None),
        (csi("lustre-csi.hpe.com", "a@tcp:b@tcp:/fs"), "lustre", "a@tcp:b@tcp", "/fs", None),
        ({"hostPath": {"path": "/srv/data/"}}, "hostPath", None, "/srv/data", "names no node"),
        (LOCAL, "local", None, "/mnt/nvme", "gpu-7 only"),
        (LOCAL | {"volumeMode": "Block"}, "local", None, None, "block device"),
        ({"fc": {"wwids": ["36"]}}, None, None, None, "cannot tell"),
    ],
)
def test_a_volume_gives_what_it_reveals_and_no_more(project, source, kind, host, path, note):
    project.claim("data", source)
    found = pvc()
    assert (found.kind, found.server, found.path) == (kind, host, path)
    assert found.data_path == (path and f"{path.rstrip('/')}/mydatafs")
    assert [note in each for each in found.notes] == ([True] if note else [])


def test_an_unknown_drivers_attributes_are_printed_as_text(project):
    project.claim("data", csi("block.example.com", "vol-9", **{"po\x1bol": "fast\x1b[2J"}))
    shown = LOCATE.run("pvc", "data")
    assert all(text in shown.stdout for text in ("vol-9", r"po\x1bol", r"fast\x1b[2J"))
    assert "cannot tell a server or path" in shown.stderr


def test_claims_without_a_volume_of_their_own_say_why(project):
    project.claim("data", NFS, phase="Pending")
    project.claim("waiting", phase="Pending")
    project.claim("lost", volume="gone", phase="Lost")
    project.claim("early", volume="gone", phase="Pending")
    project.claim("rival", volume=f"{project.name}-data", phase="Pending")

    assert "not bound to it yet" in pvc().notes[0]
    for name, error, message in [
        ("waiting", Conflict, "not bound.*Pending"),
        ("lost", Conflict, "not bound.*Lost"),
        ("early", NotFound, "'gone', which does not exist"),
        ("rival", Conflict, f"belongs to {project.name}/data"),
        ("../pods", Invalid, "cannot name a claim"),
    ]:
        with pytest.raises(error, match=message):
            pvc(name)


def test_each_missing_permission_is_named(project):
    project.claim("data", NFS)
    project.pod("svc", container(mount("data", "/gpfs")))
    project.sign_in("researcher")
    with pytest.raises(Forbidden, match="get persistentvolumeclaims in namespace"):
        pvc()
    with pytest.raises(Forbidden, match="list pods in namespace"):
        pod()

    project.become_viewer()
    with pytest.raises(Forbidden, match=f"'{project.name}-data'.*ClusterRole"):
        pvc()
    found = pod()
    assert (found.data_path, found.server) == ("/gpfs/mydatafs", None)
    assert found.volume == f"{project.name}-data"
    assert "ClusterRole" in found.notes[0]


def test_each_failure_to_connect_has_its_own_message(project, monkeypatch):
    for token in ("expired", ""):
        project.sign_in(token)
        with pytest.raises(Unauthorized, match="refused your credentials"):
            pvc()
    project.sign_in(server=project.server.url)
    with pytest.raises(Unavailable, match="No secure connection"):
        pvc()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        project.sign_in(server=f"https://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(Unavailable, match=r"Cannot reach.*refused"):
            pvc()
        silent.listen()
        monkeypatch.setattr(api, "_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(Unavailable, match=r"Cannot reach.*timed out"):
            pvc()


def test_several_kubeconfigs_merge_as_in_kubectl(project, tmp_path, monkeypatch):
    empty, second = tmp_path / "empty", tmp_path / "second"
    empty.touch()
    project.sign_in(context="other", namespace="elsewhere", file=second)
    files = [empty, tmp_path / "missing", project.kubeconfig, second]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

    assert Kubernetes().namespace == project.name
    assert Kubernetes("other").namespace == "elsewhere"
    with pytest.raises(Invalid, match="Choose a --context: main, other"):
        Kubernetes("typo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "There is no kubeconfig"),
        ("just words", "not a valid kubeconfig"),
        ("users:\n- token: 'hunter2\n", "see line 3"),
        ("kind: Config", "no current context"),
        (
            "current-context: a\ncontexts: [{name: a, context: {cluster: c}}]\n"
            "clusters: [{name: c, cluster: {}}]",
            "names no server",
        ),
    ],
)
def test_a_broken_kubeconfig_is_explained_without_quoting_it(tmp_path, monkeypatch, text, message):
    (tmp_path / "config").write_text(text)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    with pytest.raises((Invalid, NotFound), match=message) as raised:
        Kubernetes()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("folder", ["/gpfs/mydatafs", "../other"])
def test_folders_stay_inside_the_volume(folder):
    with pytest.raises(Invalid, match="not a folder inside the volume"):
        Folders(folder, "results")


def test_only_one_running_pod_may_match(project, monkeypatch):
    monkeypatch.setattr(api, "_PODS_PER_PAGE", 2)
    service = container(mount("data", "/gpfs"))
    with pytest.raises(NotFound, match="No pod's name starts with 'svc'"):
        pod()

    project.pod("other-svc", service)
    project.pod("svc-failed", service, phase="Failed")
    project.pod("svc-leaving", service)
    project.server.send("DELETE", f"{project.path}/pods/svc-leaving")
    with pytest.raises(Conflict, match=r"svc-failed: Failed.*svc-leaving: Terminating"):
        pod()

    project.pod("svc-new", service)
    assert pod().pod == "svc-new"

    project.pod("svc-new-2", service)
    with pytest.raises(Conflict, match=r"Several running pods.*'svc-new', 'svc-new-2'"):
        pod()
    assert pod("svc-new").pod == "svc-new"


@pytest.mark.parametrize(
    ("mounts", "data", "results", "behind"),
    [
        ([mount("data", "/mnt/")], "/mnt/mydatafs", "/mnt/myresultsfs", "/export/a"),
        ([mount("data", "/in", subPath="mydatafs/")], "/in", None, "/export/a/mydatafs"),
        (
            [mount("data", "/out", subPath="myresultfs"), mount("data", "/in", subPath="mydatafs")],
            *("/in", "/out", "/export/a/mydatafs"),
        ),
        ([mount("data", "/gpfs", subPath="team")], None, None, "/export/a/team"),
        (
            [mount("data", "/one", subPath="mydatafs/one"), mount("data", "/all")],
            *("/all/mydatafs", "/all/myresultsfs", "/export/a"),
        ),
        (
            [mount("data", "/gpfs/mydatafs"), mount("more", "/gpfs/myresultsfs")],
            *("/gpfs/mydatafs", "/gpfs/myresultsfs", "/export/a"),
        ),
        (
            [mount("data", "/gpfs"), mount("scratch", "/gpfs/myresultsfs")],
            *("/gpfs/mydatafs", None, "/export/a"),
        ),
        (
            [mount("clock", "/etc/localtime"), mount("data", "/mnt")],
            *("/mnt/mydatafs", "/mnt/myresultsfs", "/export/a"),
        ),
    ],
)
def test_paths_in_a_pod_honour_its_mounts(project, mounts, data, results, behind):
    project.claim("data", NFS)
    others = {"scratch": {"emptyDir": {}}, "clock": {"hostPath": {"path": "/etc/localtime"}}}
    project.pod("svc", container(*mounts), volumes=others)
    found = pod()
    assert (found.data_path, found.results_path, found.storage_path) == (data, results, behind)
    assert len(found.notes) == [data, results].count(None)


def test_sub_path_expressions_are_expanded_where_the_spec_tells(project):
    env = [
        {"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['team']"}}},
        {"name": "HOME", "value": "teams/$(TEAM)"},
        {"name": "HIDDEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    ]
    project.pod(
        "svc",
        container(mount("data", "/gpfs", subPathExpr="$(HOME)"), env=env),
        container(mount("data", "/gpfs", subPathExpr="$(HIDDEN)"), env=env, name="secret"),
        volumes={"data": NFS},
        labels={"team": "vision"},
    )
    folders = Folders("teams/vision/sets", "teams/vision/runs")

    found = pod(folders=folders)
    assert (found.data_path, found.storage_path) == ("/gpfs/sets", "/export/a/teams/vision")
    hidden = pod(folders=folders, container="secret")
    assert (hidden.data_path, hidden.storage_path) == (None, None)
    assert "does not reveal" in hidden.notes[0]


def test_the_user_chooses_between_equally_likely_volumes(project):
    project.pod("svc", container(mount("one", "/a"), mount("two", "/b")))
    project.pod("bare")

    with pytest.raises(Conflict, match=r"--claim:\n  one at /a .*\n  two at /b"):
        pod()
    assert pod(claim="two").data_path == "/b/mydatafs"
    with pytest.raises(NotFound, match="Choose from"):
        pod(claim="three")
    with pytest.raises(NotFound, match="mounts no claim"):
        pod("bare")


def test_the_user_chooses_between_folders_of_the_same_name(project):
    teams = [mount("data", f"/{team}", subPath=f"{team}/mydatafs") for team in "ab"]
    project.pod("svc", container(*teams), volumes={"data": NFS})
    with pytest.raises(Conflict, match="Several mounts could be 'mydatafs'"):
        pod()
    found = pod(folders=Folders("b/mydatafs", "b/results"))
    assert (found.data_path, found.storage_path) == ("/b", "/export/a/b/mydatafs")


def test_a_chosen_folder_is_in_the_volume_whatever_its_mount_is_called(project):
    project.pod("svc", container(mount("data", "/sets")))
    assert pod(folders=Folders("sets", "runs")).data_path == "/sets/sets"


def test_the_container_that_exec_enters_is_preferred(project):
    project.pod(
        "svc",
        container(mount("disk", "/a"), name="sidecar"),
        container(mount("disk", "/b")),
        volumes={"disk": {"hostPath": {"path": "/srv"}}},
        annotations={"kubectl.kubernetes.io/default-container": "main"},
    )
    found = pod()
    assert (found.container, found.data_path) == ("main", "/b/mydatafs")
    assert (found.kind, found.details) == ("hostPath", {"node": "gpu-1"})
    assert pod(container="sidecar").data_path == "/a/mydatafs"
