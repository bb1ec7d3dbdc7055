"""`silo cluster`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from silo.cli.options import Json, Org, connect
from silo.cli.output import say, show, show_table, when
from silo.cli.units import amount
from silo.model.text import size

if TYPE_CHECKING:
    from silo.model.clusters import ClusterInfo

Guest = Annotated[str, Option("--with", metavar="ORG", help="The organisation.")]


def register(name: str, org: Org = None, json: Json = False) -> None:
    """Register a cluster. Its token is shown only now."""
    silo = connect(org)
    _show(silo.clusters.register(name), json)
    say(
        "On the cluster, run:\n"
        f"  SILO_URL={silo.api.url} SILO_CLUSTER_TOKEN=<token> SILO_ROOT=<folder> silo agent"
    )


def list_clusters(org: Org = None, json: Json = False) -> None:
    """List the clusters."""
    show_table(
        connect(org).clusters.list(),
        {
            "NAME": lambda c: c.name,
            "STATE": lambda c: c.state,
            "LAST SEEN": lambda c: when(c.seen_at),
            "USED": lambda c: _size(c.bytes_used),
            "BUDGET": lambda c: _size(c.max_bytes),
            "FREE": lambda c: _size(c.bytes_free),
            "FETCHED": lambda c: size(c.bytes_fetched),
            "ID": lambda c: c.id,
        },
        json=json,
        empty="There are no clusters yet. Run `silo cluster register NAME`.",
    )


def rotate(name: str, org: Org = None, json: Json = False) -> None:
    """Give a cluster a new token. The old one stops working at once."""
    _show(connect(org).clusters.rotate(name), json)


def revoke(name: str, org: Org = None, json: Json = False) -> None:
    """Revoke a cluster's token, and withdraw its private caches."""
    _show(connect(org).clusters.revoke(name), json)


def remove(name: str, org: Org = None, json: Json = False) -> None:
    """Revoke a cluster and forget it. Its name becomes free."""
    _show(connect(org).clusters.remove(name), json)


def show_cluster(name: str, org: Org = None, json: Json = False) -> None:
    """Show a cluster's usage and settings."""
    _show(connect(org).clusters.get(name), json)


def configure(
    name: str,
    max_bytes: Annotated[str | None, Option(help="The caches' budget, such as 2TB.")] = None,
    max_inodes: Annotated[str | None, Option(help="Their files and folders, such as 5M.")] = None,
    bandwidth: Annotated[str | None, Option(help="Bytes a second, such as 100MB.")] = None,
    results_root: Annotated[str | None, Option(help="The folder that runs write to.")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Change a cluster's settings. The value `none` clears one."""
    typed = {
        "max_bytes": max_bytes,
        "max_inodes": max_inodes,
        "bandwidth": bandwidth,
        "results_root": results_root,
    }
    settings = {key: _setting(key, text) for key, text in typed.items() if text is not None}
    _show(connect(org).clusters.configure(name, **settings), json)


def share(
    name: str,
    guest: Guest,
    unix_group: Annotated[
        str | None, Option("--group", help="The Unix group that may read its private data.")
    ] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Let an organisation use a cluster, or set its Unix group there."""
    cluster = connect(org).clusters.share(name, guest, unix_group)
    _show(cluster, json)
    if cluster.shared and not cluster.group:
        say(
            f"Nobody can read the private data of {cluster.org!r} here until it has a group. "
            "Run this again for it, with --with and --group."
        )


def unshare(name: str, guest: Guest, org: Org = None, json: Json = False) -> None:
    """Stop sharing a cluster with an organisation, and withdraw its private caches."""
    _show(connect(org).clusters.unshare(name, guest), json)


def _setting(key: str, text: str) -> int | str | None:
    if text.lower() == "none":
        return None
    return text if key == "results_root" else amount(text, f"--{key.replace('_', '-')}")


def _size(count: int | None) -> str | None:
    return None if count is None else size(count)


def _show(cluster: "ClusterInfo", json: bool) -> None:
    fields = {
        "Name": cluster.name,
        "Id": cluster.id,
        "State": cluster.state,
        "Run by": cluster.org if cluster.shared else None,
        "Unix group": cluster.group,
        "Last seen": cluster.seen_at and when(cluster.seen_at),
        "Root": cluster.root,
        "Results root": cluster.results_root,
        "Used": _size(cluster.bytes_used),
        "Budget": _size(cluster.max_bytes),
        "Free": _size(cluster.bytes_free),
        "Fetched": size(cluster.bytes_fetched) if cluster.seen_at else None,
        "Inodes used": cluster.inodes_used,
        "Inode budget": cluster.max_inodes,
        "Bandwidth": cluster.bandwidth and f"{size(cluster.bandwidth)}/s",
        "Token": cluster.token,
    }
    show(cluster, fields, json=json)
