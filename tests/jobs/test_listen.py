import time
from dataclasses import replace

import pytest

from scrubjay.app.jobs import listen
from scrubjay.app.runtime import Runtime
from scrubjay.core.clock import Clock
from scrubjay.core.config import read_config
from scrubjay.rules.settings import Settings
from scrubjay.turn.report import Report
from tests.processes import wait_until

POLL = r"GET /channels/\d+/messages$"


class Timeline:
    """A listener with a clock that moves from job to job, and a queue that forgets finished names."""

    def __init__(self, discord, workspace):
        self.discord, self.ada = discord, discord.user("ada")
        self.start = self.now = time.time()
        self.waiting, self.heard, self.polls = {}, [], []
        runtime = Runtime(read_config({**discord.env, "SCRUBJAY_WORKSPACE": str(workspace)}))
        clock = Clock()
        clock.time = lambda: self.now
        self.services = replace(runtime.services, queue=self, clock=clock)
        self.listener = listen.Listener(self.services)

    def put(self, job, delay_seconds=0):
        if job.kind == "message":
            self.heard.append(job.payload["event"]["message"]["content"])
        else:
            self.waiting.setdefault(job.id, (self.now + delay_seconds, job))

    def ask(self, channel, **options):
        interaction = self.discord.ask(channel, self.ada, "hello?", **options)
        return self.services.platforms["discord"].receive({"interaction": interaction})

    def answer(self, incoming, minutes=5, posted=True):
        settings = Settings.model_validate({"listenMinutes": minutes})
        self.listener.after_turn(Report(incoming, settings, replies=[incoming.message] * posted))

    def run(self, until=3600):
        while self.waiting:
            due, job = min(self.waiting.values(), key=lambda entry: entry[0])
            if due > self.start + until + 0.001:
                break
            self.now = due
            self.polls.append((round(due - self.start), job))
            self.listener.run(None, listen.Chain(**job.payload))
            del self.waiting[job.id]
        self.now = self.start + until

    @property
    def times(self):
        return [seconds for seconds, _ in self.polls]


@pytest.fixture
def timeline(discord, tmp_path):
    return Timeline(discord, tmp_path)


def test_polls_slow_down_and_end_with_the_window(timeline, discord):
    timeline.answer(timeline.ask(discord.channel()))
    timeline.run()

    assert timeline.times == [*range(2, 61, 2), *range(64, 121, 4), *range(128, 241, 8), 256, 272, 288, 300]
    assert len(discord.calls_to(POLL)) == len(timeline.polls)


def test_talk_keeps_the_polls_quick_but_not_the_window_open(timeline, discord):
    timeline.answer(timeline.ask(channel := discord.channel()))
    timeline.run(until=250)
    discord.say(channel, timeline.ada, "chatter", age=-250)
    timeline.run()

    assert timeline.times[-23:] == list(range(256, 301, 2))
    assert timeline.heard == ["chatter"]


def test_only_a_public_answer_starts_it(timeline, discord):
    channel = discord.channel()
    timeline.answer(timeline.ask(channel, private=True))
    timeline.answer(timeline.ask(channel), minutes=0)
    timeline.answer(timeline.ask(channel), posted=False)

    assert timeline.waiting == {}


def test_one_chain_goes_on_after_new_answers_and_late_repeats_and_misses_nothing(timeline, discord):
    channel, ada = discord.channel(), timeline.ada
    discord.say(channel, ada, "earlier")
    first = timeline.ask(channel)
    discord.say(channel, ada, "while it streamed")
    discord.say(channel, discord.bot_id, "The answer.")
    discord.say(channel, ada, "a notice", type=7)
    timeline.answer(first)
    timeline.run(until=10)
    discord.say(channel, ada, "just before the next question")
    second = timeline.ask(channel)
    timeline.answer(second)
    timeline.now += 0.5
    timeline.answer(second)
    timeline.run(until=20)
    assert len(timeline.waiting) == 1
    assert timeline.heard == ["while it streamed", "just before the next question"]

    for _, job in list(timeline.polls):
        timeline.listener.run(None, listen.Chain(**job.payload))
    assert len(timeline.waiting) == 1


def test_a_burst_is_read_to_its_end_and_blanks_are_left_to_backfill(timeline, discord):
    timeline.answer(timeline.ask(channel := discord.channel()), minutes=1 / 30)
    discord.message_content_intent = False
    for number in range(250):
        discord.say(channel, timeline.ada, f"<@{discord.bot_id}> {number}" if number % 2 else "withheld")
    timeline.run()

    assert timeline.heard == [f"<@{discord.bot_id}> {number}" for number in range(1, 250, 2)]


def test_a_rate_limit_puts_the_next_poll_off_and_a_refusal_ends_the_chain(timeline, discord):
    timeline.answer(timeline.ask(discord.channel()))
    discord.rate_limit(POLL, retry_after=30)
    timeline.run(until=3)
    ((due, _),) = timeline.waiting.values()
    assert 32 <= due - timeline.start <= 35

    timeline.waiting.clear()
    timeline.answer(timeline.ask(discord.channel()))
    discord.fail(POLL, 403, {"code": 50001, "message": "Missing Access"})
    timeline.run()
    assert len(discord.calls_to(POLL)) == 2


@pytest.mark.slow
def test_many_channels_share_a_budget_of_requests(timeline, discord):
    for _ in range(120):
        timeline.answer(timeline.ask(discord.channel()))
    timeline.run(until=16)

    later = [seconds for seconds, _ in timeline.polls if seconds > 8]
    assert len(later) / 8 == listen.MAX_POLLS_PER_SECOND


@pytest.mark.slow
def test_after_one_ask_people_just_talk(bot, on_discord, discord):
    bot.configure(listenMinutes=5)
    ada = discord.user("ada")
    channel, dm = discord.channel(), discord.dm(ada)
    answer = on_discord.ask(bot, channel, ada, "hello?").answer()[0]
    on_discord.ask(bot, dm, ada, "hello?")
    chatter = discord.say(channel, ada, "chatter")
    questions = {
        "REPLY": discord.say(channel, ada, "and then?", reply_to=answer),
        "MENTION": discord.say(channel, ada, f"<@{discord.bot_id}> one more"),
        "DM": discord.say(dm, ada, "between us"),
    }

    def answered():
        own = (m for place in (channel, dm) for m in discord.messages(place) if m["author"]["id"] != ada)
        return sorted(m["message_reference"]["message_id"] for m in own if "message_reference" in m)

    def logged():
        return [line["ts"] for place in (channel, dm) for line in bot.lines(on_discord.folder(place))]

    bot.pass_time(listen.FASTEST_SECONDS)
    wait_until(lambda: len(answered()) == 3)
    bot.idle()
    assert answered() == sorted(message["id"] for message in questions.values())
    for label, message in questions.items():
        lines = bot.context(on_discord.folder(message["channel_id"]))
        assert [
            line["messageType"] for line in lines if "messageType" in line and line["text"] in message.text
        ] == [label]
    before = answered(), logged()
    assert before[1].count(chatter["id"]) == 1

    for message in (chatter, *questions.values()):
        guild = {"guild_id": discord.guild_id} if message["channel_id"] == channel else {}
        assert bot.post("/discord", json={"t": "MESSAGE_CREATE", "d": message | guild}).status_code == 200
    bot.run_schedule()
    assert (answered(), logged()) == before
