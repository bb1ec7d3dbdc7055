from silo.handlers.worker import Job, worker
from silo.model.messages import Prepare
from silo.model.prepared import PlanPreparation
from silo.service.preparing.plan import plan
from silo.service.preparing.work import work

handler = worker(Job(PlanPreparation, plan), Job(Prepare, work))
