"""Runs' results: taking them in, finding them, and saying which data made them."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from pydantic import BaseModel, Field

from silo.aws.writes import Create, Replace
from silo.model.accounts import Member
from silo.model.base import Name, Page, moment, now
from silo.model.datasets import IN_PROGRESS, Dataset, Version
from silo.model.errors import Conflict, NotFound
from silo.model.names import Ref, is_id, tidy
from silo.model.results import MAX_COMMAND, Listing, Order, ResultInfo, ResultState, Run
from silo.model.text import examples
from silo.model.uploads import UploadInfo
from silo.service.accounts.access import Actor
from silo.service.catalog import datasets, deletion
from silo.service.ingest import uploads
from silo.service.paging import Paging
from silo.store.chunks import digest
from silo.store.flow import batched

Text = Annotated[str, Field(min_length=1, max_length=1000)]
Time = Annotated[int, Field(ge=0, lt=10**11)]
ALL = "all"


class NewInput(BaseModel, extra="forbid"):
    id: str = Field(pattern="^ds-[0-9a-f]{16}$")
    name: Text
    org: Text
    version: int = Field(ge=1)
    mount: Text


class NewResult(uploads.Contents):
    run: str = Field(pattern="^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$")
    origin: Text = Field(description="Tells this run from your others that have the same id.")
    experiment: Text
    user: Text
    cluster: Text | None = None
    command: str | None = Field(None, max_length=MAX_COMMAND)
    exit_code: int | None = None
    nodes: int = Field(1, ge=1)
    missing_nodes: list[int] = Field([], max_length=10_000)
    datasets: list[NewInput] = Field([], max_length=1000)
    started_at: Time | None = None
    ended_at: Time | None = None


def start(actor: Actor, request: NewResult) -> UploadInfo:
    """No part can be sent before this returns, so whatever is stored has its run and is listed."""
    _check_org(actor, request)
    identity = (actor.user.id, request.origin, request.experiment)
    name = f"{request.run}~{digest(msgspec.json.encode(identity))[:12]}"
    dataset, version = uploads.begin(actor, name, request, replace_source=False, noun="result")
    run = msgspec.convert(
        request.model_dump() | {"id": version.id, "pushed_by": actor.user.email}, Run
    )
    table, first = actor.cloud.table, Order(result=dataset.id, at=run.started_at or now())
    table.write(Create(first))
    at = (table.get(Order, result=dataset.id) or first).at
    listings = [Listing(org=dataset.org, topic=t, at=at, result=dataset.id) for t in _topics(run)]
    for records in batched([run, *listings], 100):
        table.write(*map(Replace, records))
    return uploads.describe(actor, dataset, version)


def show(actor: Actor, text: str) -> ResultInfo:
    """`text` is a run's id or a result's, with an optional @VERSION."""
    ref = Ref.parse(text)
    dataset = _find(actor, ref)
    if ref.version is None:
        found = [info for info, _ in _describe_all(actor, [dataset])]
    else:
        version = datasets.numbered(actor.cloud, dataset, ref.version)
        if version is None or version.deleted_at:
            raise _no_result(actor, text)
        run = actor.cloud.table.get(Run, id=version.id)
        found = [_describe(dataset, version, version, run)] if run else []
    if not found:
        raise _no_result(actor, text)
    return found[0]


def list_results(
    actor: Actor, paging: Paging, user: str = "", experiment: str = "", dataset: str = ""
) -> Page[ResultInfo]:
    """The newest first. A page may be short, or even empty."""
    used, number = _dataset_filter(actor, dataset) if dataset else ("", None)
    filters = {"experiment": experiment, "dataset": used, "user": user}
    topics = [_topic(kind, value) for kind, value in filters.items() if value] or [ALL]
    table = actor.cloud.table
    page = table.page(Listing, org=actor.org.id, topic=topics[0], backwards=True, **paging)
    found = table.by_id(Dataset, (listing.result for listing in page.items))
    listed = [d for listing in page.items if not (d := found[listing.result]).deleted_at]
    return Page(
        [
            info
            for info, run in _describe_all(actor, listed)
            if _topics(run) >= set(topics)
            and (number is None or (used, number) in ((d.id, d.version) for d in run.datasets))
        ],
        page.next,
    )


def delete(actor: Actor, text: str) -> ResultInfo:
    """Without a @VERSION, all of it."""
    info = show(actor, text)
    deletion.delete(actor, info.id if Ref.parse(text).version is None else info.ref)
    return info


def _find(actor: Actor, ref: Ref) -> Dataset:
    """Of several runs with one id, the caller's own."""
    table, org = actor.cloud.table, actor.org.id
    names = table.query(Name, scope=org, noun="result", prefix=f"{ref.name[:128]}~")
    named = table.by_id(Dataset, [ref.name] if is_id(ref.name) else (name.id for name in names))
    found = [d for d in named.values() if (d.org, d.noun, d.deleted_at) == (org, "result", None)]
    if not found or not actor.is_in(ref.org):
        raise _no_result(actor, ref.name)
    found = [dataset for dataset in found if dataset.created_by == actor.user.id] or found
    if len(found) > 1:
        choices = [f"{i.id} ({i.experiment}, {i.user})" for i, _ in _describe_all(actor, found)]
        raise Conflict(f"Several runs are called {ref.name!r}. Give an id: {examples(choices)}.")
    return found[0]


def _no_result(actor: Actor, text: str) -> NotFound:
    return NotFound(
        f"There is no result {text!r} in {actor.org.name!r}. See `silo results list`, or run "
        "`silo results push` where it ran."
    )


def _check_org(actor: Actor, request: NewResult) -> None:
    """A model can give its data away, so a member of two organisations must not mix them up."""
    table = actor.cloud.table
    used = table.by_id(Dataset, (each.id for each in request.datasets)).values()
    if any(dataset.org == actor.org.id and dataset.access == "private" for dataset in used):
        return
    for dataset in used:
        if dataset.access == "private" and table.get(
            Member, org=dataset.org, email=actor.user.email
        ):
            raise Conflict(
                f"The run read private data of {dataset.org_name!r}, so its result belongs "
                f"there, not in {actor.org.name!r}. Push it with --org.",
                field="org",
            )


def _dataset_filter(actor: Actor, text: str) -> tuple[str, int | None]:
    """An id is not looked up, so that a dataset's results can be found after it is deleted."""
    ref = Ref.parse(text)
    return ref.name if is_id(ref.name) else datasets.find_dataset(actor, ref).id, ref.version


def _topic(kind: str, value: str) -> str:
    return f"{kind}#{digest(tidy(value).casefold().encode())[:32]}"


def _topics(run: Run) -> set[str]:
    users = (_topic("user", name) for name in (run.user, run.pushed_by))
    used = (_topic("dataset", dataset.id) for dataset in run.datasets)
    return {ALL, _topic("experiment", run.experiment), *users, *used}


def _describe_all(actor: Actor, results: list[Dataset]) -> Iterator[tuple[ResultInfo, Run]]:
    """Each at its newest version that has been sent in full, or else its newest."""
    ids = [id for result in results for id in (result.stored, result.latest)]
    versions, runs = actor.cloud.table.by_id(Version, ids), actor.cloud.table.by_id(Run, ids)
    for result in results:
        latest = versions[result.latest]
        shown = latest if _state(latest) == "checking" else versions[result.stored or latest.id]
        if run := runs.get(shown.id):
            yield _describe(result, shown, latest, run), run


def _state(version: Version) -> ResultState:
    if version.state in IN_PROGRESS:
        return "checking" if version.planned else "uploading"
    return "stored" if version.state == "stored" else "failed"


def _describe(result: Dataset, version: Version, latest: Version, run: Run) -> ResultInfo:
    return ResultInfo(
        id=result.id,
        run=run.run,
        experiment=run.experiment,
        user=run.user,
        pushed_by=run.pushed_by,
        cluster=run.cluster,
        command=run.command,
        exit_code=run.exit_code,
        nodes=run.nodes,
        missing_nodes=run.missing_nodes,
        datasets=run.datasets,
        started_at=moment(run.started_at) if run.started_at else None,
        ended_at=moment(run.ended_at) if run.ended_at else None,
        state=_state(version),
        newer=None if latest.id == version.id else _state(latest),
        version=version.number,
        version_id=version.id,
        manifest=version.manifest,
        files=version.files,
        bytes=version.bytes,
        pushed_at=moment(version.created_at),
        error=version.error,
        notes=list(version.notes),
    )
