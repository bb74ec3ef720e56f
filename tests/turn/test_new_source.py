"""A new source of excerpts is one file and one row. This is such a file, with its tests."""

import re

import pytest

from scrubjay.core.layout import MessageRef
from scrubjay.memory.history.record import Reference
from scrubjay.turn import sources
from scrubjay.turn.prompt import Excerpt, Section
from scrubjay.turn.sources.source import Item, Source
from tests.cli.commands import scrubjay  # noqa: F401
from tests.learning.people import Community
from tests.letta_peer.agent import call, everything, remember, script
from tests.search.server import Server

ANSWER = "Restart the flux relay"
LINK = "https://tickets.example/1"
ASKING = "How do I fix the printer?"
LOOKING = "ok" + script(call("search_history", query="relay"), call("read_history", since="2020-01-01"))


class Tickets:
    """A help desk's solved tickets, the best first."""

    def __init__(self):
        self.by_id = {}

    def add(self, text, **origin):
        reference = Reference(source="tickets", id=str(len(self.by_id) + 1), **origin)
        self.by_id[reference.id] = text, reference

    def find(self, context):
        excerpts = [
            Excerpt(text, f"Ticket {number}, at {link_of(number)}, says:", link_of(number), [reference])
            for number, (text, reference) in self.by_id.items()
            if "printer" in context.trigger.message.text
        ]
        return [Section("tickets", excerpts, "# Solved tickets")]

    def read(self, review, references):
        return [
            Item(f"Ticket {each.id}", self.by_id[each.id][0], link=link_of(each.id)) for each in references
        ]


def link_of(number):
    return f"https://tickets.example/{number}"


@pytest.fixture
def tickets():
    tickets = Tickets()
    sources.SOURCES.append(row := Source("tickets", "Solved tickets", tickets.find, tickets.read))
    yield tickets
    sources.SOURCES.remove(row)


@pytest.fixture
def here(chat, bot, letta):
    bot.configure(learning=False)
    return Community(chat, bot, letta)


def ask(here, answer=ANSWER):
    """The answer's words are in no message of a person's."""
    return here.chat.ask(here.bot, here.general, here.bob, ASKING + script({"say": list(answer)}))


def record_of(here):
    return here.bot.context(here.chat.folder(here.general))[-1]["record"]


def test_it_is_fitted_to_a_small_window_and_what_was_given_is_recorded(here, tickets):
    for _ in range(200):
        tickets.add("Turn it off and on again. " * 8)

    def given():
        assert ask(here).texts == [ANSWER]
        numbers = re.findall(r"Ticket (\d+), at", everything(here.model.requests()[-1]))
        assert [each["id"] for each in record_of(here)["given"] if each["source"] == "tickets"] == numbers
        return list(map(int, numbers))

    assert 30 < len(most := given()) < 40
    here.model.follow(window=3072)
    best = given()
    assert 0 < len(best) < len(most)
    assert best == list(range(1, len(best) + 1))


@pytest.mark.parametrize(
    ("profile", "written", "shown"),
    [
        ("capable", f"{ANSWER}: {LINK}", f"{ANSWER}: {LINK}"),
        ("small", f"{ANSWER}: {LINK}", f"{ANSWER}: {LINK}"),
        ("small", f"{ANSWER}: {LINK}#made-up", f"{ANSWER}: {LINK}"),
        ("small", ANSWER, f"{ANSWER}\n\nSee <{LINK}>"),
    ],
)
def test_it_is_cited(on_discord, bot, letta, tickets, profile, written, shown):
    bot.configure(modelProfile=profile)
    tickets.add(f"{ANSWER}, and wait.")
    tickets.add("Add some paper.")
    assert ask(Community(on_discord, bot, letta), written).texts == [shown]


def test_why_shows_it_to_the_asker_and_to_the_operator(here, tickets, scrubjay):  # noqa: F811
    tickets.add("The relay sticks in the cold.")
    question = ask(here)
    in_chat = here.chat.why(here.bot, question.answer()[0], here.bob)
    assert re.search(rf"Solved tickets.*\n+.*Ticket 1.*{LINK}", in_chat)
    printed = scrubjay("why", here.chat.link(here.general, question.ts), env=here.bot.env).stdout
    assert re.search(r"(?s)Solved tickets.*Ticket 1.*sticks in the cold", printed)


def test_it_is_kept_from_those_who_may_not_read_its_place(here, tickets):
    tickets.add("The relay sticks in the cold.", place=here.chat.folder(here.other))
    assert "sticks" in here.all_it_sees(ASKING, here.general)
    Server(here.chat, here.bot, here.letta).make_private(here.other)
    assert "sticks" not in here.all_it_sees(ASKING, here.general)


@pytest.mark.parametrize(
    ("named", "erasure"),
    [("person", "user"), ("message", "user"), ("message", "channel"), ("message", "forget")],
)
@pytest.mark.slow
def test_erasing_what_it_names_erases_the_answer(here, tickets, scrubjay, monkeypatch, named, erasure):  # noqa: F811
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 1)
    folder = here.chat.folder(here.other)
    said = here.chat.ask(
        here.bot, here.other, here.ada, "Mine broke too" + script(remember("I own a plotter"))
    )
    origin = {"people": [here.ada]} if named == "person" else {"message": MessageRef(folder, said.ts)}
    tickets.add("The relay sticks in the cold.", **origin)
    here.request("Which port?" + script({"say": list("Port 8443")}), here.general, here.bob)
    ask(here)
    assert ANSWER in here.all_it_sees(LOOKING, here.general, here.bob, private=True)

    if erasure == "forget":
        here.forget()
    else:
        subject = here.ada if erasure == "user" else folder
        scrubjay("purge", f"--{erasure}", subject, "--yes", env=here.bot.env)
        assert here.bot.files_holding(ANSWER) == []
    seen = here.all_it_sees(LOOKING, here.general, here.bob)
    assert (ANSWER in seen, "Port 8443" in seen) == (False, True)


def test_an_excerpt_of_a_forgotten_message_is_not_given_again(here, tickets):
    said = here.chat.ask(
        here.bot, here.other, here.ada, "Mine broke too" + script(remember("I own a plotter"))
    )
    tickets.add("The relay sticks in the cold.", message=MessageRef(here.chat.folder(here.other), said.ts))
    assert "sticks" in here.all_it_sees(ASKING, here.general, here.bob)
    here.forget()
    assert "sticks" not in here.all_it_sees(ASKING, here.general, here.bob)
