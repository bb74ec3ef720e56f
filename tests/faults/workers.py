"""Workers that can be killed at a chosen call, and a queue that delivers to them."""

import os
from contextlib import ExitStack, contextmanager

from tests.bot import bot_in_process
from tests.faults.gate import GatedStore
from tests.faults.proxy import Proxy
from tests.processes import wait_until
from tests.standins.cloud_tasks import CloudTasks

ALL_FAULTS = os.environ.get("SCRUBJAY_ALL_FAULTS") == "1"
_SERVICES = {
    "LETTA_BASE_URL": "letta",
    "DISCORD_API_BASE": "discord",
    "SLACK_API_BASE": "slack",
    "CLOUD_TASKS_API_BASE": "queue",
}


class MessageTasks(CloudTasks):
    """Delivers no polls, which would fill in whatever a turn had failed to log, and no learning passes."""

    def pending(self, within=float("inf")):
        return [task for task in super().pending(within) if task.job["kind"] not in ("listen", "learn")]

    @property
    def env(self):
        # Each delivery goes to one of `workers` in its place.
        return super().env | {"SCRUBJAY_WORKER_URL": f"{self.url}/worker"}


@contextmanager
def gated_worker(env, gate):
    """Yields the URL to deliver jobs to. The delivery passes the gate too, so a dead worker never acks."""
    with ExitStack() as stack:
        proxies = {
            variable: stack.enter_context(Proxy(service, env[variable], gate)).url
            for variable, service in _SERVICES.items()
            if variable in env
        }
        bot = stack.enter_context(bot_in_process(env | proxies))
        bot.runtime.store = GatedStore(bot.runtime.store, gate)
        running, run_job = [], bot.runtime.run_job

        def run_counted(job):
            running.append(job)
            try:
                run_job(job)
            finally:
                running.remove(job)

        bot.runtime.run_job = run_counted
        yield stack.enter_context(Proxy("delivery", bot.url, gate)).url + "/worker"
        # The ports stay ours for as long as a dead worker's threads may try them.
        wait_until(lambda: not running, seconds=240, every=0.2)
