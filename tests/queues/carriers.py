"""A handler that keeps what it is given, and a worker that serves it to the Cloud Tasks stand-in."""

from scrubjay.core.config import read_config
from scrubjay.storage.queues.cloud_tasks import CloudTasksQueue
from scrubjay.storage.queues.queue import Job
from tests.standins.server import Reply, StandIn

KEY = "key-for-tests"


class Inbox:
    def __init__(self):
        self.jobs = []
        self.action = lambda job, free_lane: None

    def __call__(self, job, free_lane):
        self.jobs.append(job)
        self.action(job, free_lane)

    @property
    def names(self):
        return [job.name for job in self.jobs]


class Worker(StandIn):
    def __init__(self, handler):
        self.handler = handler
        super().__init__()

    def handle(self, call):
        try:
            self.handler(Job.decode(call.raw), lambda: None)
        except RuntimeError:
            return Reply(500)
        return Reply(200)


def tasks_queue(tasks, **settings):
    return CloudTasksQueue(read_config({**tasks.env, "SCRUBJAY_KEY": KEY, **settings}))
