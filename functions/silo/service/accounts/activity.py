"""Who did what, and when: the organisation's events, for people."""

from collections.abc import Mapping

from silo.model.accounts import ActivityInfo
from silo.model.base import Event, Page, moment
from silo.model.clusters import Cluster
from silo.model.datasets import Dataset, Version
from silo.service.accounts.access import Actor
from silo.service.paging import Paging


def list_activity(actor: Actor, paging: Paging) -> Page[ActivityInfo]:
    """Newest first."""
    table = actor.cloud.table
    page = table.page(Event, org=actor.org.id, backwards=True, **paging)

    def ids(field: str) -> list[str]:
        return [str(e.detail[field]) for e in page.items if e.detail.get(field)]

    names: dict[object, object] = {
        **{id: _title(d) for id, d in table.by_id(Dataset, ids("dataset")).items()},
        **{id: c.name for id, c in table.by_id(Cluster, ids("cluster_id")).items()},
        **{id: v.number for id, v in table.by_id(Version, ids("version_id")).items()},
    }
    return Page(
        [
            ActivityInfo(e.id, moment(e.at), e.type, e.by, _subject(e, names), e.detail)
            for e in page.items
        ],
        page.next,
    )


def _title(dataset: Dataset) -> str:
    return f"result {dataset.name.partition('~')[0]}" if dataset.noun == "result" else dataset.name


def _subject(event: Event, names: Mapping[object, object]) -> str:
    get = event.detail.get
    name = names.get(get("dataset")) or get("name") or get("dataset") or get("role_arn")
    number = get("version") or names.get(get("version_id"))
    what = f"{name}@{number}" if name and number else name
    who = f"{get('email')} as {get('role')}" if get("email") and get("role") else get("email")
    cluster = get("cluster") or names.get(get("cluster_id"), get("cluster_id"))
    return " on ".join(str(part) for part in (get("container") or what or who, cluster) if part)
