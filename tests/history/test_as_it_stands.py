"""The next prompt shows a running conversation as it stands, also where a summary has replaced its start."""

import re

import pytest

from tests.learning.people import Community
from tests.letta_peer import model
from tests.letta_peer.agent import call, everything, history_in, newest_user_message, remember, script
from tests.search.server import DAY, Server

pytestmark = pytest.mark.slow

MARKS = r"(?:old|edited|deleted|denied|kept|new)-words"
"""Only the planted messages hold these."""


@pytest.fixture(autouse=True)
def faithful_summaries(monkeypatch):
    """The scripted model's summary of a conversation repeats each line that is marked IMPORTANT."""

    def next_step(body, *rules):
        step = model.next_step(body, *rules)
        if "SCRIPTED SUMMARY" in str(step.get("say")):
            step = {"say": " ".join([step["say"], *re.findall("IMPORTANT (.*)", newest_user_message(body))])}
        return step

    monkeypatch.setattr("tests.scripted.model.next_step", next_step)


class Running(Community):
    """One conversation, which on Slack is a thread."""

    def __init__(self, *arguments, is_private=False):
        super().__init__(*arguments)
        self.cy, self.root = self.chat.user("cy"), None
        self.is_private = is_private
        self.bot.configure(learning=False)

    def say(self, user, words, **fields):
        thread = {"thread_ts": self.root} if self.root else {}
        message = self.chat.say(self.general, user, f"IMPORTANT {words}", **thread, **fields)
        if self.chat.name == "slack":
            self.root = self.root or message["ts"]
        return message

    def next(self, text="And now?"):
        thread = {"thread": self.root} if self.root else {}
        return self.request(text, self.general, private=self.is_private, **thread)

    def marks(self):
        return set(re.findall(MARKS, everything(self.next())))

    def summarise(self):
        self.next("Go on. " * 200 + script({"say": "ok", "prompt_tokens": 70_000}))
        history = history_in(self.next())
        assert "SCRIPTED SUMMARY" in history
        assert not re.search(r"(?m)^> IMPORTANT", history)

    def revise(self, message, text=None, is_reported=True):
        """Edit the message, or with no text delete it. Discord tells of neither unless a relay runs."""
        service = self.chat.service
        if self.chat.name == "slack":
            event = service.edit(message, text) if text else service.delete(message)
            service.deliver(f"{self.bot.url}/slack", event)
        else:
            message.deleted = not text
            event = service.event(service.edit(message, text) if text else message)
            if is_reported:
                self.bot.post("/discord", json=event | {"t": "MESSAGE_UPDATE" if text else "MESSAGE_DELETE"})
        self.bot.idle()


def begun(chat, bot, letta, is_summarised):
    here = Running(chat, bot, letta)
    here.say(here.bob, "old-words", age=3 * DAY)
    here.say(here.bob, "kept-words")
    here.to_edit, here.to_delete = here.say(here.bob, "edited-words"), here.say(here.bob, "deleted-words")
    here.say(here.cy, "denied-words")
    here.before = here.marks()
    if is_summarised:
        here.summarise()
    assert (
        here.marks()
        == here.before
        == {f"{each}-words" for each in ["old", "kept", "edited", "deleted", "denied"]}
    )
    return here


summarised_or_not = pytest.mark.parametrize("is_summarised", [False, True], ids=["whole", "summarised"])


@summarised_or_not
@pytest.mark.parametrize("change", ["edited", "deleted", "denied", "old"])
def test_a_change_shows_in_the_next_prompt(chat, bot, letta, change, is_summarised):
    here = begun(chat, bot, letta, is_summarised)
    match change:
        case "edited":
            here.revise(here.to_edit, "new-words")
        case "deleted":
            here.revise(here.to_delete)
        case "denied":
            bot.configure(learning=False, deny={"users": [here.cy]})
        case "old":
            bot.configure(learning=False, retentionDays=2)
    added = {"new-words"} if change == "edited" else set()
    assert here.marks() == here.before - {f"{change}-words"} | added


@summarised_or_not
@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_so_does_one_that_discord_does_not_report(on_discord, bot, letta, change, is_summarised):
    here = begun(on_discord, bot, letta, is_summarised)
    if change == "edited":
        here.revise(here.to_edit, "new-words", is_reported=False)
    else:
        here.revise(here.to_delete, is_reported=False)
    added = {"new-words"} if change == "edited" else set()
    assert here.marks() == here.before - {f"{change}-words"} | added


@summarised_or_not
@pytest.mark.parametrize("text", ["new-words", None], ids=["edited", "deleted"])
def test_so_does_one_to_a_message_that_only_a_private_question_was_told(
    on_discord, bot, letta, text, is_summarised
):
    here = Running(on_discord, bot, letta, is_private=True)
    here.say(here.bob, "old-words")
    here.say(here.bob, "old-words again")
    message = here.say(here.bob, "edited-words")
    assert "edited-words" in everything(here.next("IMPORTANT kept-words"))
    if is_summarised:
        here.summarise()
    here.revise(message, text, is_reported=False)
    assert here.marks() & {"kept-words", "edited-words"} == {"kept-words"}


@summarised_or_not
@pytest.mark.parametrize("route", ["search_history", "read_history", "recall"])
def test_what_came_from_a_channel_that_has_turned_private_is_gone(chat, bot, letta, route, is_summarised):
    here, server = Running(chat, bot, letta), Server(chat, bot, letta)
    server.log(server.dev, "IMPORTANT the launch code is 4711", age=3600)
    here.say(here.bob, "kept-words")
    asking = {
        "search_history": "ok" + script(call("search_history", query="launch")),
        "read_history": "ok" + script(call("read_history", since="2020-01-01", channel=server.dev)),
        "recall": "What did we say about the launch?",
    }[route]
    assert "code is 4711" in everything(here.next(asking))
    if is_summarised:
        here.summarise()
    server.make_private(server.dev)
    for text in "And now?", asking:
        seen = everything(here.next(text))
        assert ("kept-words" in seen, "code is 4711" in seen) == (True, False)


def test_answers_follow_their_questions_after_a_memory_is_deleted(chat, bot, letta):
    here = Running(chat, bot, letta)
    here.say(here.bob, "kept-words")
    # In another channel and by someone else, so that no turn below is withheld with it.
    here.request("ok" + script(remember("I keep bees")), user=here.bob)
    for number in range(6):
        here.next(f"question-{number}" + script({"say": list(f"answer-{number}")}))
        if number == 2:
            here.request("Hello", here.general, here.bob, **({"thread": here.root} if here.root else {}))
    here.press(here.command("memory forget", user=here.bob), user=here.bob)
    assert here.facts(here.bob) == []

    in_order = [f"{kind}-{number}" for number in range(6) for kind in ("question", "answer")]
    assert re.findall(r"\w+-\d\b(?!\d*-)", history_in(here.next())) == in_order
    context = bot.context(chat.folder(here.general))
    assert re.findall(r"(?:question|answer)-\d", str([line.get("text") for line in context])) == in_order
    texts = {line["ts"]: line["text"] for line in bot.lines(chat.folder(here.general))}
    recorded = [texts.get(ts) for ts in context[-1]["record"]["messages"]]
    assert re.findall(r"(?:question|answer)-\d", str(recorded)) == in_order
