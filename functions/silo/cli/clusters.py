"""`silo cluster`."""

from typing import TYPE_CHECKING

from silo.cli.app import Json, Org, connect, group
from silo.cli.output import say, show, show_table, when
from silo.model.text import size

if TYPE_CHECKING:
    from silo.model.clusters import ClusterInfo


@group("cluster").command()
def register(name: str, org: Org = None, json: Json = False) -> None:
    """Register a cluster. Its token is shown only now."""
    silo = connect(org)
    _show(silo.clusters.register(name), json)
    say(
        "On the cluster, run:\n"
        f"  SILO_URL={silo.api.url} SILO_CLUSTER_TOKEN=<token> SILO_ROOT=<folder> silo agent"
    )


@group("cluster").command("list")
def list_clusters(org: Org = None, json: Json = False) -> None:
    """List the clusters."""
    show_table(
        connect(org).clusters.list(),
        {
            "NAME": lambda c: c.name,
            "STATE": lambda c: c.state,
            "LAST SEEN": lambda c: when(c.seen_at),
            "FREE": lambda c: None if c.bytes_free is None else size(c.bytes_free),
            "ID": lambda c: c.id,
        },
        json=json,
        empty="There are no clusters yet. Run `silo cluster register NAME`.",
    )


@group("cluster").command()
def rotate(name: str, org: Org = None, json: Json = False) -> None:
    """Give a cluster a new token. The old one stops working at once."""
    _show(connect(org).clusters.rotate(name), json)


@group("cluster").command()
def revoke(name: str, org: Org = None, json: Json = False) -> None:
    """Revoke a cluster's token."""
    _show(connect(org).clusters.revoke(name), json)


def _show(cluster: "ClusterInfo", json: bool) -> None:
    fields = {
        "Name": cluster.name,
        "Id": cluster.id,
        "State": cluster.state,
        "Token": cluster.token,
    }
    show(cluster, fields, json=json)
