from urllib.parse import urlencode

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import OrgMember, Paged
from silo.model.base import Page
from silo.model.results import MAX_ZIP_BYTES, ResultInfo
from silo.model.text import size
from silo.model.uploads import UploadInfo
from silo.service.catalog import results, zips

router = Router()


@router.post("/v1/results", summary="Start or resume the upload of a run's result")
def start_result(actor: OrgMember, request: results.NewResult) -> UploadInfo:
    return results.start(actor, request)


@router.get("/v1/results", summary="List results, the newest first")
def list_results(
    actor: OrgMember, paging: Paged, user: str = "", experiment: str = "", dataset: str = ""
) -> Page[ResultInfo]:
    return results.list_results(actor, paging, user, experiment, dataset)


@router.get("/v1/results/<run>", summary="Show a result, and the data that made it")
def show_result(actor: OrgMember, run: str) -> ResultInfo:
    return results.show(actor, run)


@router.delete("/v1/results/<run>", summary="Delete a result")
def delete_result(actor: OrgMember, run: str) -> ResultInfo:
    return results.delete(actor, run)


@router.get(
    "/v1/results/<run>/zip",
    summary=f"Download a result, or `only` one file or folder of it, up to {size(MAX_ZIP_BYTES)}",
    responses={
        200: {
            "description": "The zip, once the redirects have been followed.",
            "content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}},
        },
        302: {"description": "To a signed URL or, while the zip is being built, back here."},
    },
)
def download_result(actor: OrgMember, run: str, only: str = "") -> Response[str]:
    # Unlike a 202, a redirect back here makes any client wait, and cannot be saved as the zip.
    url = zips.link(actor, run, only) or f"zip?{urlencode({'org': actor.org.id, 'only': only})}"
    return Response(302, body="", headers={"Location": url, "Cache-Control": "no-store"})
