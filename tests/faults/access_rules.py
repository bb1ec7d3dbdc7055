"""Who may use each route and page, with a request that works for them. Everyone else is refused.

`$name` stands for one of the scene's ids. So does `<name>` in a path, unless `path` says which.
"""

from dataclasses import dataclass, field

from tests.faults.scene import RUN, UPLOAD

OWNER = frozenset({"owner"})
"""The one who made everything in the scene."""
OWNERS = OWNER | {"operating owner"}
MEMBERS = OWNERS | {"member"}
OPERATORS = frozenset({"operator", "operating owner"})
USERS = MEMBERS | OPERATORS | {"outsider", "removed"}
CLUSTER = frozenset({"cluster"})
CLUSTERS = CLUSTER | {"other cluster"}
ANYONE = USERS | CLUSTERS | {"anonymous", "revoked", "revoked cluster"}


@dataclass(frozen=True)
class Rule:
    allowed: frozenset
    query: str = ""
    body: object = None
    path: dict = field(default_factory=dict)


DATASET, REF, NEW = "dataset=$dataset", "ref=$dataset", {"name": "new"}
DISK = {"root": "/cache", "bytes_free": 1, "bytes_used": 1, "inodes_used": 1}
HASH, MOUNT = "0" * 64, {"dataset": "$dataset"}
CONTAINER = {"name": "new", "cluster": "$cluster", **MOUNT}
BUCKET = {"bucket": "s3://data", "name": "new"}
HUB = {"url": "hf://datasets/some/data", "name": "new"}
CONFIG = {
    "setup": {"mode": "pretraining", "data": {"type": "local", "source": "in"}},
    "processing": {
        "huggingface_tokenizer": "gpt2",
        "read_hook": "text_read_hook",
        "read_hook_kwargs": {"data_keys": {"text_key": "text"}},
    },
}
COLLEAGUE = "hush-new@example.com"

API = {
    "GET /v1/openapi.json": Rule(ANYONE),
    "POST /v1/login": Rule(ANYONE, body={"invite": "$invite"}),
    "GET /v1/me": Rule(USERS),
    "POST /v1/console/links": Rule(USERS),
    "GET /v1/tokens": Rule(USERS),
    "POST /v1/tokens": Rule(MEMBERS, body=NEW),
    "DELETE /v1/tokens/<token_id>": Rule(OWNER),
    "GET /v1/orgs": Rule(USERS),
    "POST /v1/orgs": Rule(USERS, body=NEW),
    "GET /v1/members": Rule(MEMBERS),
    "POST /v1/members": Rule(OWNERS, body={"email": "new@example.com"}),
    "DELETE /v1/members": Rule(OWNERS, f"email={COLLEAGUE}"),
    "GET /v1/activity": Rule(MEMBERS),
    "GET /v1/limits": Rule(MEMBERS | OPERATORS),
    "PUT /v1/limits/quota": Rule(OPERATORS, body={"quota": "1 TB"}),
    "PUT /v1/limits/role": Rule(OPERATORS, body={"role_arn": "arn:aws:iam::123456789012:role/a"}),
    # Datasets
    "POST /v1/imports/bucket": Rule(MEMBERS, body=BUCKET),
    "POST /v1/imports/hub": Rule(MEMBERS, body=HUB),
    "POST /v1/imports/inbox": Rule(MEMBERS, body=NEW),
    "GET /v1/imports/trust": Rule(MEMBERS),
    "POST /v1/uploads": Rule(MEMBERS, body=NEW | UPLOAD),
    "POST /v1/uploads/<version_id>/links": Rule(
        OWNER, body={"hash": HASH, "size": 1}, path={"version_id": "$upload"}
    ),
    "PUT /v1/uploads/<version_id>/parts/<number>": Rule(
        OWNER,
        body={"hash": HASH, "files": 1, "bytes": 1, "last": True},
        path={"version_id": "$upload", "number": "0"},
    ),
    "POST /v1/tokenizers": Rule(MEMBERS, body={"hash": HASH, "size": 1}),
    "POST /v1/preparations": Rule(MEMBERS, body={**MOUNT, "config": CONFIG, "tokenizer": HASH}),
    "GET /v1/datasets": Rule(MEMBERS),
    "GET /v1/dataset": Rule(MEMBERS, REF),
    "GET /v1/dataset/versions": Rule(MEMBERS, REF),
    "POST /v1/dataset/cancel": Rule(MEMBERS, "ref=$importing"),
    "POST /v1/dataset/retry": Rule(MEMBERS, "ref=$cancelled", {}),
    "PUT /v1/dataset/access": Rule(OWNERS, REF, {"access": "public"}),
    "DELETE /v1/dataset": Rule(OWNERS, REF),
    "POST /v1/dataset/restore": Rule(OWNERS, "ref=$deleted", {}),
    "GET /v1/versions/<version_id>": Rule(MEMBERS),
    "GET /v1/versions/<version_id>/files": Rule(MEMBERS),
    "GET /v1/versions/<version_id>/changes": Rule(MEMBERS, "since=$older"),
    "GET /v1/versions/<version_id>/lineage": Rule(MEMBERS, path={"version_id": "$prepared"}),
    "GET /v1/versions/<version_id>/manifest": Rule(MEMBERS | CLUSTER),
    "POST /v1/versions/<version_id>/links": Rule(MEMBERS | CLUSTER, body={"spans": ["$span"]}),
    "POST /v1/versions/<version_id>/damage": Rule(MEMBERS),
    # Clusters
    "GET /v1/clusters": Rule(MEMBERS),
    "POST /v1/clusters": Rule(OWNERS, body=NEW),
    "GET /v1/cluster": Rule(MEMBERS, "name=$cluster"),
    "PATCH /v1/clusters/<cluster_id>": Rule(OWNERS, body={"max_bytes": 1}),
    "DELETE /v1/clusters/<cluster_id>": Rule(OWNERS),
    "POST /v1/clusters/<cluster_id>/token": Rule(OWNERS),
    "DELETE /v1/clusters/<cluster_id>/token": Rule(OWNERS),
    "PUT /v1/clusters/<cluster_id>/shares": Rule(OWNERS & OPERATORS, body={"org": "rival"}),
    "DELETE /v1/clusters/<cluster_id>/shares": Rule(
        OWNERS & OPERATORS, "guest=guest", path={"cluster_id": "$lent"}
    ),
    "GET /v1/transfers": Rule(MEMBERS, DATASET),
    "GET /v1/places": Rule(MEMBERS, DATASET),
    "POST /v1/caches": Rule(MEMBERS, body={**MOUNT, "clusters": ["$cluster"]}),
    "GET /v1/caches": Rule(MEMBERS),
    "GET /v1/clusters/<cluster_id>/caches": Rule(MEMBERS),
    "GET /v1/clusters/<cluster_id>/caches/<version_id>": Rule(MEMBERS),
    "DELETE /v1/clusters/<cluster_id>/caches": Rule(MEMBERS, DATASET),
    "PUT /v1/clusters/<cluster_id>/pins": Rule(MEMBERS, DATASET),
    "DELETE /v1/clusters/<cluster_id>/pins": Rule(MEMBERS, DATASET),
    "GET /v1/follows": Rule(MEMBERS, DATASET),
    "DELETE /v1/clusters/<cluster_id>/follows": Rule(MEMBERS, DATASET),
    # Agents
    "GET /v1/agent/cluster": Rule(CLUSTERS),
    "PUT /v1/agent/heartbeat": Rule(CLUSTERS, body=DISK),
    "PUT /v1/agent/caches/<version_id>": Rule(CLUSTER, body={"state": "available"}),
    "PUT /v1/agent/withdrawals/<version_id>": Rule(CLUSTER, DATASET),
    "DELETE /v1/agent/withdrawals/<version_id>": Rule(CLUSTER, DATASET),
    "GET /v1/agent/withdrawals": Rule(frozenset({"revoked cluster"})),
    # Containers and results
    "GET /v1/containers": Rule(MEMBERS),
    "POST /v1/containers": Rule(MEMBERS, body=CONTAINER),
    "GET /v1/container": Rule(MEMBERS, "name=$stopped"),
    "DELETE /v1/container": Rule(MEMBERS, "name=$stopped"),
    "GET /v1/container/choices": Rule(MEMBERS, "name=$stopped"),
    "PUT /v1/container/mount": Rule(MEMBERS, "name=$stopped", MOUNT),
    "PUT /v1/container/stop": Rule(MEMBERS, "name=$running"),
    "PUT /v1/container/session": Rule(MEMBERS, "name=$stopped", {"id": "s", "host": "h"}),
    "PATCH /v1/container/session": Rule(MEMBERS, "name=$running&session=s"),
    "DELETE /v1/container/session": Rule(MEMBERS, "name=$running&session=s"),
    "GET /v1/results": Rule(MEMBERS),
    "POST /v1/results": Rule(MEMBERS, body=RUN | UPLOAD | {"run": "new", "experiment": "new"}),
    "GET /v1/results/<run>": Rule(MEMBERS),
    "GET /v1/results/<run>/zip": Rule(MEMBERS),
    "DELETE /v1/results/<run>": Rule(OWNERS),
}

PAGES = {
    "GET /static/<name>": Rule(ANYONE, path={"name": "console.css"}),
    "GET /enter": Rule(ANYONE, "code=$code"),
    "POST /sign-in": Rule(ANYONE, body={"secret": "$code"}),
    "POST /sign-out": Rule(USERS),
    "GET /organisations": Rule(USERS),
    "POST /organisations": Rule(USERS, body=NEW),
    "GET /members": Rule(MEMBERS),
    "POST /members": Rule(OWNERS, body={"email": "new@example.com"}),
    "POST /members/remove": Rule(OWNERS, body={"member": COLLEAGUE}),
    "GET /tokens": Rule(MEMBERS),
    "POST /tokens": Rule(MEMBERS, body=NEW),
    "POST /tokens/<token_id>/revoke": Rule(OWNER),
    "GET /activity": Rule(MEMBERS),
    # Datasets
    "GET /": Rule(MEMBERS),
    "GET /datasets": Rule(MEMBERS),
    "GET /datasets/new": Rule(MEMBERS),
    "POST /imports/bucket": Rule(MEMBERS, body=BUCKET),
    "POST /imports/hub": Rule(MEMBERS, body=HUB),
    "GET /datasets/<dataset_id>": Rule(MEMBERS),
    "GET /datasets/<dataset_id>/files": Rule(MEMBERS),
    "GET /datasets/<dataset_id>/versions": Rule(MEMBERS),
    "GET /datasets/<dataset_id>/changes": Rule(MEMBERS, "since=1"),
    "GET /versions/<version_id>": Rule(MEMBERS),
    "POST /datasets/<ref>/retry": Rule(MEMBERS, path={"ref": "$cancelled"}),
    "POST /datasets/<ref>/cancel": Rule(MEMBERS, path={"ref": "$importing"}),
    "POST /datasets/<ref>/access": Rule(OWNERS, body={"access": "public"}),
    "POST /datasets/<ref>/delete": Rule(OWNERS),
    "POST /datasets/<ref>/restore": Rule(OWNERS, path={"ref": "$deleted"}),
    # Clusters
    "GET /cache": Rule(MEMBERS, DATASET),
    "POST /caches": Rule(MEMBERS, body={**MOUNT, "clusters": "$cluster"}),
    "GET /clusters": Rule(MEMBERS),
    "POST /clusters": Rule(OWNERS, body=NEW),
    "GET /clusters/<cluster_id>": Rule(MEMBERS),
    "POST /clusters/<cluster_id>/rotate": Rule(OWNERS),
    "POST /clusters/<cluster_id>/remove": Rule(OWNERS),
    "POST /datasets/<ref>/unfollow": Rule(MEMBERS, body={"cluster": "$cluster"}),
    "POST /clusters/<cluster_id>/revoke": Rule(OWNERS),
    "POST /clusters/<cluster_id>/caches/<ref>/pin": Rule(MEMBERS),
    "POST /clusters/<cluster_id>/caches/<ref>/unpin": Rule(MEMBERS),
    "POST /clusters/<cluster_id>/caches/<ref>/remove": Rule(MEMBERS),
    # Containers and results
    "GET /containers": Rule(MEMBERS),
    "POST /containers": Rule(MEMBERS, body=CONTAINER),
    "POST /containers/mount": Rule(MEMBERS, body={"container": "$stopped", **MOUNT}),
    "POST /containers/stop": Rule(MEMBERS, body={"container": "$running"}),
    "POST /containers/delete": Rule(MEMBERS, body={"container": "$stopped"}),
    "GET /results": Rule(MEMBERS),
    "GET /results/<run>": Rule(MEMBERS),
    "GET /results/<run>/zip": Rule(MEMBERS),
    "POST /results/<run>/delete": Rule(OWNERS),
}

RULES = API | PAGES
IN_PATHS = {
    "token_id": "$token",
    "dataset_id": "$dataset",
    "ref": "$dataset",
    "version_id": "$version",
    "cluster_id": "$cluster",
    "run": "$result",
}
