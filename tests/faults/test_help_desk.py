"""One call for a question, and one mark for its answer, wherever the worker dies.

SCRUBJAY_ALL_FAULTS and SCRUBJAY_FAULTS work as in test_every_point.py.
"""

import uuid
from contextlib import ExitStack

import pytest

from tests.bot import KEY, bot_in_process
from tests.desk.desk import ASKED, FIX, Desk
from tests.faults.scene import PLATFORMS, settle
from tests.faults.test_every_point import try_points
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import RestAgentUnderTest
from tests.processes import wait_until

AROUND_THE_PING_AND_THE_MARK = (
    r"^kill (before store write .state/handovers/.* #2|after store append .state/kept)"
)


def play(platform, peer, folder, gate):
    """A worker behind `gate` gets the post and the mark, until it has been struck."""
    standin, chat_type, _ = PLATFORMS[platform]
    with ExitStack() as stack:
        service, tasks = stack.enter_context(standin()), stack.enter_context(MessageTasks())
        letta = RestAgentUnderTest(peer)
        env = letta.env | service.env | tasks.env | {"SCRUBJAY_KEY": KEY, "SCRUBJAY_LEASE_SECONDS": "12"}
        env["SCRUBJAY_WORKSPACE"] = str(folder / uuid.uuid4().hex)
        bot = stack.enter_context(bot_in_process(env))
        tasks.workers = [stack.enter_context(gated_worker(env, gate))]

        def finish():
            wait_until(lambda: gate.struck or not tasks.pending(), seconds=240, every=0.05)
            tasks.workers = [f"{bot.url}/worker"] if gate.struck else tasks.workers
            settle(tasks)

        bot.idle, desk = finish, Desk(chat_type(service), bot, letta)
        desk.model_says("[UNKNOWN] No idea.")
        post = desk.post(desk.ada, ASKED)
        desk.hear(post.opening)
        assert [each.text for each in desk.answers(post)] == ["No idea."]
        assert (len(desk.calls(post)), desk.outcomes()) == (1, ["handed_over"])
        desk.mark(desk.say(post, desk.bob, FIX), desk.ada)
        assert (len(bot.lines(".state/kept", f"{desk.id}.jsonl")), desk.outcomes()) == (1, ["solved"])
        assert service.violations + tasks.violations == [], service.violations + tasks.violations


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_fault_at_any_call_leaves_one_ping_and_one_mark(platform, peer, tmp_path):
    always = AROUND_THE_PING_AND_THE_MARK
    try_points(platform, lambda gate: play(platform, peer, tmp_path, gate), sample=1, always=always)
