"""`silo agent` and `silo pull`, which fill this cluster's caches."""

from silo.cli.options import DatasetRef, Json, Org, Root, connect
from silo.cli.output import print_json, say
from silo.cli.roots import open_root, supplying


def agent(root: Root = None) -> None:
    """Keep this cluster's caches filled. Needs SILO_URL and SILO_CLUSTER_TOKEN."""
    import logging
    import signal
    import threading

    from silo.cluster.cache.agent import run_agent
    from silo.cluster.cache.keeper import Keeper

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    keeper, stop = Keeper(open_root(root)), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    say(f"Serving {keeper.root.path} for {keeper.service.api.url}.")
    run_agent(keeper, stop)


def pull(dataset: DatasetRef, root: Root = None, org: Org = None, json: Json = False) -> None:
    """Cache a dataset here, now, without an agent. Needs your login and SILO_CLUSTER_TOKEN."""
    try:
        with supplying(root, org) as supply:
            _, pulled = supply.pull(connect(org), dataset)
    except KeyboardInterrupt:
        say("The download was interrupted. Run the command again to resume.")
        raise
    print_json(pulled) if json else print(pulled.path)
