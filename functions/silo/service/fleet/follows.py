"""The clusters that get each new version of a dataset. `caches.add` starts a follow."""

from silo.aws.writes import Delete
from silo.model.clusters import Cluster, Follow
from silo.model.errors import NotFound
from silo.model.names import Ref
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets
from silo.service.fleet import clusters


def following(actor: Actor, text: str) -> list[str]:
    """The names of those clusters."""
    table, dataset = actor.cloud.table, datasets.find_dataset(actor, Ref.parse(text))
    follows = table.query(Follow, dataset=dataset.id, org=actor.org.id)
    found = table.by_id(Cluster, (follow.cluster for follow in follows))
    return sorted(cluster.name for cluster in found.values() if cluster.serves(actor.org.id))


def unfollow(actor: Actor, cluster_name: str, text: str) -> list[str]:
    """Returns the clusters that still follow. The caches stay."""
    cluster = clusters.find(actor, cluster_name)
    dataset = datasets.find_dataset(actor, Ref.parse(text))
    follow = Follow(dataset=dataset.id, org=actor.org.id, cluster=cluster.id)
    if not actor.cloud.table.write(Delete(follow, when={"cluster": cluster.id})):
        raise NotFound(f"{cluster.name!r} does not follow {dataset.name!r}.")
    return following(actor, dataset.id)
