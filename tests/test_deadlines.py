"""The parts of a worker's time add up to less than the time that the cloud gives it."""

import re

from scrubjay.core import clock as deadlines
from scrubjay.memory.facts.mirror import DETACH_WAIT_SECONDS
from scrubjay.models.agent import COMPACT_SECONDS
from tests.bot import ROOT


def test_the_longest_job_ends_before_its_worker_does_and_before_it_counts_as_dead():
    turn = deadlines.RUN_SECONDS + deadlines.DELIVERY_SECONDS + COMPACT_SECONDS + DETACH_WAIT_SECONDS
    longest = max(deadlines.START_TURNS_SECONDS + turn, deadlines.BACKFILL_SECONDS)
    assert longest < deadlines.WORKER_SECONDS < deadlines.ABANDONED_SECONDS


def test_the_deployed_worker_is_given_that_time():
    minutes = re.search(r"(?s)worker = \{.*?seconds = (\d+) \* 60", (ROOT / "infra/functions.tf").read_text())
    assert int(minutes[1]) * 60 == deadlines.WORKER_SECONDS
