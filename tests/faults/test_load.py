"""Many conversations at once, on workers that die and services that fail."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.faults.gate import FAIL, KILL_AFTER, KILL_BEFORE, LOSE_REPLY, Gate
from tests.faults.workers import ALL_FAULTS, MessageTasks, gated_worker
from tests.letta_peer.agent import everything, remember, script
from tests.processes import wait_until

pytestmark = pytest.mark.server

CONVERSATIONS = 50 if ALL_FAULTS else 12
WORKERS, KILLS = 3, 3


class Unlucky(Gate):
    """Fails one HTTP call in fifty, and dies at its `life`th."""

    def __init__(self, seed, life):
        super().__init__()
        self.failures = 0
        self._random, self._life = random.Random(seed), life

    def choose(self, call, occurrence):
        if self.counts.total() == self._life:
            return self._random.choice([KILL_BEFORE, KILL_AFTER])
        # A store's client tries again by itself, so its faults are put into the service.
        if not call.startswith("store") and self._random.random() < 0.02:
            self.failures += 1
            return self._random.choice([FAIL, LOSE_REPLY])
        return None


@pytest.mark.parametrize("store", ["folder", "bucket"])
def test_no_answer_is_lost_doubled_or_crossed(store, request, env, start, letta, on_discord, on_slack):
    discord, slack = on_discord.service, on_slack.service
    discord.rate_limit("PATCH /webhooks", times=CONVERSATIONS // 4)
    slack.rate_limit("chat.(postMessage|startStream)", times=1)
    # Calls that were on their way when another worker met the 429 are no fault of the product's.
    slack.retry_after = lambda reply: 0
    if store == "bucket":
        bucket = request.getfixturevalue("bucket")
        env |= bucket.env
        bucket.fail("/upload/.state/inbox", 503, times=CONVERSATIONS // 2)
        bucket.fail("/upload/.state/conversations", 429, times=CONVERSATIONS // 2)
        bucket.fail(r"/upload/[^.].*\.jsonl", None, times=CONVERSATIONS // 2, after=True)
    with ExitStack() as stack:
        tasks = stack.enter_context(MessageTasks())
        env |= tasks.env | {"SCRUBJAY_LEASE_SECONDS": "30"}
        bot, lives = start(), random.Random(8)
        gates = [
            Unlucky(n, lives.randint(4, 24) * CONVERSATIONS if n < KILLS else 0)
            for n in range(WORKERS + KILLS)
        ]
        urls = {gate: stack.enter_context(gated_worker(env, gate)) for gate in gates}

        def replace_the_dead():
            tasks.workers = [url for gate, url in urls.items() if not gate.dead][:WORKERS]

        replace_the_dead()
        asked = []
        for n in range(CONVERSATIONS):
            chat = (on_discord, on_slack)[n % 2]
            steps = remember(f"fact-{n}."), {"say": f"the answer for {n} alone", "drip": 0.1}
            asked.append((chat, chat.question(chat.channel(), chat.user(), f"ask-{n}." + script(*steps))))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda each: each[0].send(bot, each[1]), asked))
        wait_until(lambda: replace_the_dead() or not tasks.pending(), seconds=600, every=0.05)

    assert any(gate.dead for gate in gates)
    assert any(gate.failures for gate in gates)
    answers = [[f"the answer for {n} alone"] for n in range(CONVERSATIONS)]
    assert [question.texts for _, question in asked] == answers
    prompts = list(map(everything, letta.model.requests()))
    assert len(prompts) == 2 * CONVERSATIONS
    for n, (chat, question) in enumerate(asked):
        assert [line["text"] for line in bot.lines(chat.folder(question.channel))][1:] == answers[n]
        (block,) = letta.blocks(letta.label(chat.name, question.user))
        assert (block.value.count("fact-"), block.value.count(f"fact-{n}.")) == (1, 1)
        assert [f"ask-{n}." in prompt for prompt in prompts if f"fact-{n}." in prompt] == [True, True]
    assert letta.attached_people() == []
    assert bot.store.list(".state/inbox") + bot.store.list(".state/failed") + tasks.violations == []


def test_a_flood_in_one_channel_does_not_starve_another(on_discord, bot, letta):
    """More questions wait behind a stuck turn than the embedded queue has threads."""
    bot.configure(turnsPerUserPerHour=1)
    flooded, ada = on_discord.channel(), on_discord.user()
    first = on_discord.question(flooded, ada, script({"say": "first", "gate": letta.model.gate()}))
    on_discord.send(bot, first)
    wait_until(letta.model.requests)
    flood = [on_discord.send(bot, on_discord.question(flooded, ada, f"again {n}")) for n in range(70)]

    other = on_discord.send(bot, on_discord.question(on_discord.channel(), on_discord.user(), "elsewhere"))
    wait_until(lambda: other.texts == ["ok"])
    assert "first" not in first.texts

    letta.model.open()
    bot.idle()
    assert first.texts == ["first"]
    assert all(len(question.texts) == 1 and "your limit" in question.texts[0] for question in flood)
