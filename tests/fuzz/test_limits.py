"""What happens at each limit on input, and just past it."""

import json
import re
from collections import Counter

import pytest

from scrubjay.app.handlers import MAX_BODY_BYTES
from scrubjay.core.chat import MAX_MENTIONS, MAX_THREAD_MESSAGES, now
from scrubjay.core.json_text import MAX_NESTING
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.memory.history.attachments import MAX_FILE_BYTES
from scrubjay.models.agent import Text
from scrubjay.models.transcript import MAX_ANSWER_CHARACTERS
from scrubjay.storage.queues.queue import MAX_JOB_BYTES
from scrubjay.turn.sources.conversation import MAX_QUESTION_CHARACTERS


@pytest.fixture
def slack(rig):
    return rig.services["slack"]


@pytest.fixture
def ask(rig, slack):
    """Gives what the model was told, and the last message of the answer."""

    def ask(text, **fields):
        message = slack.say(ask.channel, ask.user, f"<@{slack.bot_user_id}> {text}", **fields)
        rig.deliver("slack", slack.events(message)[1])
        request = rig.agent.requests[-1]
        told = "\n".join([request.background, *(message.text for message in request.messages)])
        return told, slack.bot_messages(ask.channel)[-1].text

    ask.channel, ask.user = slack.channel(), slack.user()
    return ask


def test_an_event_is_either_refused_with_the_reason_or_reaches_the_worker(rig, slack):
    channel, ada = slack.channel(), slack.user()

    def deliver(padding):
        envelope = slack.events(slack.say(channel, ada, "hi"))[0]
        response = rig.deliver("slack", envelope | {"padding": padding})
        return response.status_code, response.get_data(as_text=True)

    def nested(levels):
        return json.loads("[" * levels + "]" * levels)

    assert deliver("a" * MAX_BODY_BYTES) == (413, '{"error":"The body is over 1,048,576 bytes."}')
    assert deliver("a" * MAX_JOB_BYTES) == (413, '{"error":"The event is over 700,000 bytes."}')
    assert deliver(nested(MAX_NESTING - 2)) == (
        400,
        '{"error":"The body is nested more than 64 levels deep."}',
    )
    assert deliver("a" * (MAX_JOB_BYTES - 1000)) == deliver(nested(MAX_NESTING - 3)) == (200, "")
    assert rig.store.read(f"{channel}/log.jsonl").data.count(b"\n") == 2


@pytest.mark.parametrize("declared", [MAX_FILE_BYTES + 1, 1])
def test_a_file_past_the_limit_is_not_kept_whatever_size_it_claims(rig, slack, ask, declared):
    _, answer = ask("hi", files=[slack.file("big.txt", b"a" * (MAX_FILE_BYTES + 1), size=declared)])
    assert "it is over 25 MiB" in answer
    assert rig.store.list(f"{ask.channel}/attachments") == []


def test_text_files_share_their_room(slack, ask):
    told, _ = ask("hi", files=[slack.file(f"{n}.txt", b"~" * 20_000) for n in range(10)])
    assert (told.count("~"), told.count('"cut short":true')) == (60_000, 10)


def test_mentions_past_the_limit_stay_ids(slack, ask):
    people = [slack.user(f"person{n}") for n in range(MAX_MENTIONS + 1)]
    told, _ = ask(" ".join(f"<@{person}>" for person in people))
    assert f"@person{MAX_MENTIONS - 1} @{people[-1]}\n" in told


def test_the_memories_of_those_mentioned_share_their_room(rig, slack, ask):
    people = [slack.user(f"person{n}") for n in range(MAX_MENTIONS)]
    for person in ask.user, *people:
        long = fact(PersonRef("slack", person), Scope(kind="server"), "~" * 5000, "operator", now())
        rig.store.write(f".state/people/slack/{person}.jsonl", long.model_dump_json().encode())
    told, _ = ask(" ".join(f"<@{person}>" for person in people))
    assert told.count("~") == 5000 + 30_000


def test_a_question_past_the_limit_is_cut_and_the_model_is_told(ask):
    told, answer = ask("~" * (MAX_QUESTION_CHARACTERS + 1))
    assert (told.count("~"), answer) == (MAX_QUESTION_CHARACTERS, "ok")
    assert "[1 characters cut from the end]" in told


def test_an_answer_past_the_limit_is_cut_and_says_so(rig, ask):
    rig.agent.events = [Text("1", "word " * 200)] * (MAX_ANSWER_CHARACTERS // 1000) + [Text("1", "a")] * 2
    assert ask("hi")[1].endswith("word\n\n_(Sorry, I stopped here: the answer grew too long.)_")


@pytest.mark.slow
def test_a_huge_thread_is_given_as_its_opening_and_its_end_once(rig, slack, ask):
    root = slack.say(ask.channel, ask.user, "said-0 " + "long " * 4000)["ts"]
    for number in range(1, MAX_THREAD_MESSAGES + 2):
        slack.say(ask.channel, ask.user, f"said-{number} " + "long " * 400, thread_ts=root)
    told, answer = ask("well?", thread_ts=root)
    first, *rest = map(int, re.findall(r"said-(\d+)", told))
    assert (answer, first, rest) == ("ok", 0, list(range(rest[0], MAX_THREAD_MESSAGES + 2)))
    assert 110_000 < len(told.encode()) < 121_000
    assert f'[omitted] {{"earlier messages":{MAX_THREAD_MESSAGES - len(rest)},' in told
    assert b"said-1000 " in rig.store.read(f"{ask.channel}/log.jsonl").data
    assert max(Counter(re.findall(r"said-\d+ ", ask("and?", thread_ts=root)[0])).values()) == 1
