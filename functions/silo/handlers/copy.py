from silo.handlers.worker import Job, worker
from silo.model.messages import Copy
from silo.service.copy import copy

handler = worker(Job(Copy, copy))
