"""What one default listening window costs in the cloud, counted at the stand-ins.

python -m benchmarks.listening

Prices are us-central1's, before the free tier. Cloud Run's share assumes 0.3 s a poll.
"""

import logging
import os
import time
from typing import NamedTuple

from scrubjay.app.jobs.listen import Listener
from scrubjay.storage.queues.queue import Job
from scrubjay.turn.report import Report
from tests.bot import KEY, bot_in_process
from tests.standins.cloud_storage import CloudStorage
from tests.standins.cloud_tasks import CloudTasks
from tests.standins.discord import Discord

# USD in us-central1, before the free tier.
TASK_OPERATION = REQUEST = 0.40 / 1e6
CLASS_A, CLASS_B = 0.005 / 1000, 0.0004 / 1000
INSTANCE_SECOND = 0.000024 + 0.5 * 0.0000025
"""1 vCPU and 512 MiB."""
ASSUMED_POLL_SECONDS = 0.3
"""Not measured: on loopback, a poll waits for no network."""


class Counts(NamedTuple):
    tasks: int
    task_operations: int
    discord_calls: int
    class_a: int
    class_b: int

    @property
    def dollars(self) -> float:
        worker = self.tasks * (REQUEST + ASSUMED_POLL_SECONDS * INSTANCE_SECOND)
        storage = self.class_a * CLASS_A + self.class_b * CLASS_B
        return worker + storage + self.task_operations * TASK_OPERATION


def quiet_window() -> Counts:
    """From the end of a turn until no task is left. The queue brings each task forward."""
    with Discord() as discord, CloudStorage() as storage, CloudTasks() as tasks:
        os.environ.update(storage.env)
        env = {**discord.env, **storage.env, **tasks.env, "SCRUBJAY_KEY": KEY}
        with bot_in_process(env | {"SCRUBJAY_WORKER_URL": "https://worker.invalid/"}) as bot:
            tasks.workers = [f"{bot.url}/worker"]
            services = bot.runtime.services
            bot.runtime.run_job(Job("warm", "ping", {}))  # as it is after a turn
            interaction = discord.ask(discord.channel(), discord.user(), "hello?")
            incoming = services.platforms["discord"].receive({"interaction": interaction})
            discord.calls.clear()
            storage.calls.clear()
            Listener(services).after_turn(Report(incoming, replies=[incoming.message]))
            while tasks.pending():
                tasks.advance(60)
                time.sleep(0.005)
        assert discord.violations == storage.violations == tasks.violations == []
        assert all(task.state == "done" and not task.job["failures"] for task in tasks.tasks.values())
        operations = tasks.operations.total()
        return Counts(len(tasks.tasks), operations, len(discord.calls), storage.class_a, storage.class_b)


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    counts = quiet_window()
    print("One listening window of 5 minutes, in a quiet channel")
    print(f"  Cloud Tasks    {counts.tasks} tasks, {counts.task_operations} billed operations, none left")
    print(f"  Discord        {counts.discord_calls} calls")
    print(f"  Cloud Storage  {counts.class_a} Class A, {counts.class_b} Class B")
    print(f"  1,000 windows  ${counts.dollars * 1000:.2f}, if a poll is billed {ASSUMED_POLL_SECONDS} s")


if __name__ == "__main__":
    main()
