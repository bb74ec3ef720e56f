"""An approved call is made at most once, and its asker is told, wherever the worker dies.

SCRUBJAY_ALL_FAULTS and SCRUBJAY_FAULTS work as in test_every_point.py.
"""

import uuid
from contextlib import ExitStack

import pytest

from tests.acting.office import calls_of, write_tools
from tests.bot import KEY, bot_in_process
from tests.faults.scene import PLATFORMS, settle
from tests.faults.test_every_point import try_points
from tests.faults.workers import MessageTasks, gated_worker
from tests.letta_peer.agent import RestAgentUnderTest, call, script
from tests.processes import wait_until

AROUND_THE_CALL = r"^kill.* write .state/approvals/.* in carry_out"


def play(platform, peer, folder, gate):
    """A worker behind `gate` gets the question and the click, until it has been struck."""
    standin, chat_type, _ = PLATFORMS[platform]
    with ExitStack() as stack:
        service, tasks = stack.enter_context(standin()), stack.enter_context(MessageTasks())
        chat, letta = chat_type(service), RestAgentUnderTest(peer)
        (home := folder / uuid.uuid4().hex).mkdir()
        env = letta.env | service.env | tasks.env | write_tools(home)
        env |= {
            "SCRUBJAY_KEY": KEY,
            "SCRUBJAY_LEASE_SECONDS": "12",
            "SCRUBJAY_WORKSPACE": str(home / "workspace"),
        }
        bot = stack.enter_context(bot_in_process(env))
        tasks.workers = [stack.enter_context(gated_worker(env, gate))]

        def finish():
            wait_until(lambda: gate.struck or not tasks.pending(), seconds=240, every=0.05)
            tasks.workers = [f"{bot.url}/worker"] if gate.struck else tasks.workers
            settle(tasks)

        channel, ada = chat.channel(), chat.user()
        question = chat.question(channel, ada, "please" + script(call("order", item="acorns")))
        chat.send(bot, question._replace(payloads=question.payloads[:1]))
        finish()
        [card] = chat.cards(channel, ada)
        assert calls_of(env) == []
        chat.click_card(bot, card, ada, "Approve")
        finish()

        texts = [message.text for message in chat.own_in(channel)]
        is_in_doubt = sum("may have happened" in text for text in texts)
        assert calls_of(env) in (["order acorns"], [] if is_in_doubt else None), (
            f"{calls_of(env)} and {texts}"
        )
        assert (texts.count("ok"), len(texts) - is_in_doubt) == (2, 3), texts
        assert is_in_doubt + len(letta.model.requests("Parcel")) == 1, (
            "the model was not given the result once"
        )
        assert "Approved" in card.text and chat.cards(channel, ada) == []
        assert service.violations + tasks.violations == [], service.violations + tasks.violations


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_fault_at_any_call_of_an_approval_never_repeats_it(platform, peer, tmp_path):
    try_points(platform, lambda gate: play(platform, peer, tmp_path, gate), sample=2, always=AROUND_THE_CALL)
