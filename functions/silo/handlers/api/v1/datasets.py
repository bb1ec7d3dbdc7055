from aws_lambda_powertools.event_handler.api_gateway import Router

from silo.handlers.api.callers import MemberOrAgent, OrgMember, Paged
from silo.model.base import Page
from silo.model.datasets import DatasetInfo, ManifestLinks
from silo.service.catalog import datasets, links

router = Router()


@router.get("/v1/datasets", summary="List the organisation's datasets, or the public ones")
def list_datasets(
    actor: OrgMember, paging: Paged, public: bool = False, prefix: str = "", deleted: bool = False
) -> Page[DatasetInfo]:
    return datasets.list_datasets(actor, paging, public, prefix, deleted)


@router.get(
    "/v1/dataset", summary="Find a dataset by id, NAME or ORG/NAME, with an optional @VERSION"
)
def show_dataset(actor: OrgMember, ref: str) -> DatasetInfo:
    return datasets.show(actor, ref)


@router.get("/v1/versions/<version_id>", summary="Show a version, or follow its import")
def show_version(actor: OrgMember, version_id: str) -> DatasetInfo:
    return datasets.show_version(actor, version_id)


@router.get(
    "/v1/versions/<version_id>/manifest", summary="Get signed URLs for a version's manifest"
)
def link_manifest(reader: MemberOrAgent, version_id: str) -> ManifestLinks:
    return links.manifest_links(reader, version_id)


@router.post("/v1/versions/<version_id>/links", summary="Get signed URLs for ranges of packs")
def link_packs(reader: MemberOrAgent, version_id: str, request: links.WantedSpans) -> list[str]:
    return links.pack_links(reader, version_id, request)
