from silo.handlers.worker import Job, worker
from silo.model.messages import Plan, Seal
from silo.model.sources import Ready
from silo.service.ingest import inbox
from silo.service.ingest.plan import plan
from silo.service.ingest.seal import seal

handler = worker(Job(Plan, plan), Job(Seal, seal), Job(Ready, inbox.receive, give_up=inbox.refuse))
