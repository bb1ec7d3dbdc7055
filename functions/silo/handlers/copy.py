from silo.handlers.worker import Job, worker
from silo.model.messages import CheckUpload, Copy
from silo.model.results import BuildZip
from silo.service.catalog import zips
from silo.service.ingest.copy import copy
from silo.service.ingest.staged import check_upload

handler = worker(
    Job(Copy, copy), Job(CheckUpload, check_upload), Job(BuildZip, zips.build, zips.give_up)
)
