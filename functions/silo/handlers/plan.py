from silo.handlers.worker import Job, worker
from silo.model.messages import Plan, Seal
from silo.service.plan import plan
from silo.service.seal import seal

handler = worker(Job(Plan, plan), Job(Seal, seal))
