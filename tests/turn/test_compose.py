"""A whole prompt, built with no store, platform or agent."""

from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.agents.agent import Description, Image, ToolSpec
from scrubjay.chat import Channel, Incoming, Message, Person, Place
from scrubjay.memory.record import Entity, Memory
from scrubjay.settings import Settings
from scrubjay.turn.compose import Attempt, compose
from scrubjay.turn.material import Files, Material, Recalled, Said
from scrubjay.turn.model_limits import Limits
from scrubjay.turn.prompt import Remembered, Rule

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
ADA, BOB = Person(id="U1", name="ada"), Person(id="U2", name="bob")
CHANNEL = Channel(platform="slack", id="C1", server="T1", is_dm=False)
EARLIER = Message(ts="1", date=NOON - timedelta(minutes=1), author=BOB, text="The hives are out.")
QUESTION = Message(ts="2", date=NOON, author=ADA, text="What do I keep?\nBe brief.")
MATERIAL = Material(
    trigger=Incoming(channel=CHANNEL, message=QUESTION, mentions_bot=True),
    place=Place(channel=CHANNEL, name="garden", is_public=True, books=("T1",)),
    settings=Settings(),
    agent=Description("any", None, "You are a jay."),
    limits=Limits(window=8000, takes_tools=True),
    said=Said(QUESTION, recent=[EARLIER], unheld=[EARLIER]),
    recalled=Recalled(
        people=[
            Remembered(ADA, [Memory(id="f1", text="I keep bees", about=(), date=NOON - timedelta(days=2))])
        ],
        notes=[Memory(id="n1", text="Honey is due in June", about=(Entity(type="term", id="honey"),))],
        rules=[Rule("memory", "*", "Be kind.")],
        authors={"n1": "the operator"},
    ),
    tools=[ToolSpec("find_memories", "Look up notes.", {})],
    files=Files(images=[Image("image/png", b"png")]),
)


def test_the_whole_prompt():
    prompt = compose(MATERIAL, Attempt())
    headings = [line for line in prompt.instructions.splitlines() if line.startswith("# ")]
    assert headings == [
        "# How this chat works",
        "# Workspace memory",
        "# Notes that may help",
        "# What you know about ada",
    ]
    assert "In earlier chats, ada told you:\n> I keep bees\n(noted on 2027-01-02)\n" in prompt.instructions
    assert [message.text for message in prompt.messages] == [
        "[earlier] 2027-01-04T11:59:00Z, from bob (id U2)\n> The hives are out.",
        "This is a MENTION in a public channel #garden on Slack, Monday 2027-01-04T12:00:00Z, "
        "from ada (id U1):\n"
        "> What do I keep?\n> Be brief.\nNow respond to ada. Answer in your own words.",
    ]


@pytest.mark.parametrize(
    ("withheld", "gone"),
    [
        ("tools", {"find_memories"}),
        ("images", {"png"}),
        ("background", {"hives"}),
        ("memory", {"bees", "June"}),
    ],
)
def test_an_attempt_leaves_out_only_what_it_names(withheld, gone):
    given = str(compose(MATERIAL, Attempt(**{withheld: False})).fitted)
    assert {word for word in ("find_memories", "png", "hives", "bees", "June") if word not in given} == gone
