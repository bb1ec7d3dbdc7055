from silo.handlers.worker import Job, worker
from silo.model.clusters import FanOut
from silo.model.messages import Dispatch
from silo.service.fleet import caches
from silo.service.fleet.dispatch import dispatch, fan_out

handler = worker(
    Job(Dispatch, dispatch, give_up=caches.fail),
    Job(FanOut, fan_out, give_up=lambda cloud, message, reason: None),
)
