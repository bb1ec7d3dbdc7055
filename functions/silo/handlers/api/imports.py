from silo.handlers.api.app import app
from silo.handlers.api.callers import OrgMember
from silo.model.datasets import DatasetInfo
from silo.service import imports


@app.post("/v1/imports/bucket", summary="Import from an S3-compatible bucket")
def import_bucket(actor: OrgMember, request: imports.BucketImport) -> DatasetInfo:
    return imports.import_bucket(actor, request)
