from silo.handlers.worker import Job, worker
from silo.model.messages import Dispatch
from silo.service import caches
from silo.service.dispatch import dispatch

handler = worker(Job(Dispatch, dispatch, give_up=caches.fail))
