"""A whole prompt, built with no store, platform or agent, and the attempts that follow its refusal."""

from datetime import UTC, datetime, timedelta

import pytest

from scrubjay.core.chat import Channel, Incoming, Message, Person, Place
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.history.context_file import Summary
from scrubjay.memory.history.conversation import Conversation, Entry
from scrubjay.models.agent import Cancelled, ContextOverflow, Image, Text, ToolSpec, ToolsUnsupported
from scrubjay.models.failures import model_failure, silent_model
from scrubjay.models.profiles import Profile, looks_small
from scrubjay.models.transcript import Transcript
from scrubjay.turn.prompt import Priority, Slot, fit
from scrubjay.turn.sources.conversation import files_section, history_section, question_section
from scrubjay.turn.sources.memories import facts_section
from scrubjay.turn.turn import next_attempt

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
ADA, BOB = Person(id="U1", name="ada"), Person(id="U2", name="bob")
CHANNEL = Channel(platform="slack", id="C1", server="T1", is_dm=False)
PLACE = Place(channel=CHANNEL, name="garden", is_public=True, books=("T1",))
EARLIER = Message(ts="1", date=NOON - timedelta(minutes=1), author=BOB, text="The hives are out.")
QUESTION = Message(ts="2", date=NOON, author=ADA, text="What do I keep?\nBe brief.")
BEES = Memory(id="f1", text="I keep bees", about=(), date=NOON - timedelta(days=2))
ASKED = [question_section(Incoming(channel=CHANNEL, message=QUESTION, mentions_bot=True), PLACE)]
EVERYTHING = [
    facts_section(ADA, [BEES], True, {}),
    history_section(Conversation(Summary(summary="Spring came."), told=[Entry(EARLIER, ("1",))]), False),
    *ASKED,
    files_section([("a.png", Image("image/png", b"png"))], Slot.QUESTION),
]
TOOLS = [ToolSpec("find_memories", "Look up notes.", {})]
REFUSED, KEY, BUSY = (model_failure(f"{status} no") for status in (400, 401, 503))


def prompt_of(sections, profile, least=Priority.IMAGES):
    return fit("You are a jay.", sections, TOOLS if profile.takes_tools else [], profile, least)


def test_the_whole_prompt_has_what_changes_least_first():
    request = prompt_of(EVERYTHING, Profile(8000)).request()
    assert request.system.startswith("You are a jay.\n\n# How this chat works\n")
    assert request.background.splitlines() == [
        "# The conversation so far",
        '[summary] {"of":"this conversation so far"}',
        "> Spring came.",
        "[earlier] 2027-01-04T11:59:00Z, from bob (id U2)",
        "> The hives are out.",
        "",
        "# What you know about ada",
        "The user is ada. In earlier chats, ada told you:",
        "> I keep bees",
        "(noted on 2027-01-02)",
    ]
    assert [message.text for message in request.messages] == [
        "This is a MENTION in a public channel #garden on Slack, Monday 2027-01-04T12:00:00Z, "
        "from ada (id U1):\n"
        "> What do I keep?\n> Be brief.\nNow respond to ada."
    ]


def attempts(fault, sections, has_begun):
    """Each later attempt, as what it is the first to lack, or its window."""
    words, prompt, changes = (
        {"find_memories", "png", "hives", "bees", "Spring"},
        prompt_of(sections, Profile(8000)),
        [],
    )
    (transcript := Transcript()).steps = [Text("m", "So")] if has_begun else []
    while less := next_attempt(prompt, fault, transcript):
        before, prompt = prompt, prompt_of(sections, *less)
        gone = [word for word in words if word in str(before.request()) and word not in str(prompt.request())]
        changes.append(" ".join(gone) or prompt.profile.window)
    return changes


@pytest.mark.parametrize(
    ("fault", "sections", "has_begun", "expected"),
    [
        *((fault, EVERYTHING, False, []) for fault in (KEY, BUSY, silent_model(50), Cancelled())),
        (ToolsUnsupported(), EVERYTHING, False, ["find_memories"]),
        (REFUSED, EVERYTHING, False, ["png", "hives", "bees", "Spring"]),
        (REFUSED, EVERYTHING, True, []),
        (REFUSED, ASKED, False, []),
        (ContextOverflow(""), EVERYTHING, False, ["png"]),
        (ContextOverflow("", 2000), ASKED, False, [2000]),
        (ContextOverflow("", 1500), ASKED, True, [1500]),
    ],
)
def test_each_attempt_gives_less_until_none_is_left(fault, sections, has_begun, expected):
    assert attempts(fault, sections, has_begun) == expected


def test_a_long_prompt_for_an_unknown_window_shrinks_until_it_is_too_small_to_help():
    asked = Incoming(channel=CHANNEL, message=QUESTION.model_copy(update={"text": "word " * 8000}))
    windows = attempts(ContextOverflow(""), [question_section(asked, PLACE)], False)
    assert len(windows) > 1 and windows == sorted(set(windows), reverse=True) and windows[-1] >= 1000


@pytest.mark.parametrize(
    ("handle", "is_small"),
    [
        ("ollama/smollm3:3b", True),
        ("ollama/llama3.2:latest", True),
        ("lmstudio/Qwen3-8B-GGUF", True),
        ("openai-compatible/gemma-3-270m", True),
        ("ollama/qwen3:0.6b", True),
        ("ollama/llama3.3:70b", False),
        ("ollama/qwen3:30b-a3b", False),
        ("ollama/mixtral:8x7b", False),
        ("openai/gpt-4o-mini", False),
        ("anthropic/claude-sonnet-4-5", False),
    ],
)
def test_a_model_is_small_if_its_name_says_so(handle, is_small):
    assert looks_small(handle) == is_small
