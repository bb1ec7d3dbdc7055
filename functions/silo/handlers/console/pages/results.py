"""Runs, the data that each used, and their zips."""

from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.console.app import OrgMember, paging, query
from silo.handlers.console.views import Reply, page, redirect, url
from silo.service.catalog import results, zips

router = Router()


@router.get("/results", summary="The results")
def show_results(actor: OrgMember) -> Reply:
    filters = {name: query(name).strip() for name in ("user", "experiment", "dataset")}
    found = results.list_results(actor, paging(), **filters)
    return page("results", results=found, filters=filters)


@router.get("/results/<run>", summary="A result")
def show_result(actor: OrgMember, run: str) -> Reply:
    return page("result", result=results.show(actor, run))


@router.get("/results/<run>/zip", summary="Download a result")
def download_result(actor: OrgMember, run: str) -> Reply:
    if link := zips.link(actor, run, query("only")):
        return redirect(link)
    waiting = page("zipping", result=results.show(actor, run))
    waiting.headers["Refresh"] = "1"
    return waiting


@router.post("/results/<run>/delete", summary="Delete a result")
def delete_result(actor: OrgMember, run: str) -> Reply:
    deleted = results.delete(actor, run)
    ref = deleted.ref if "@" in run else deleted.id
    undo = f"For seven days, `silo dataset restore {ref}` undoes that."
    return redirect(url("/results"), f"Deleted the result of {deleted.run}. {undo}")
