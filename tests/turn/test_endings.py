"""What stands in the chat after a given run of events."""

from functools import partial

import pytest

from scrubjay.core.chat import Channel, Decision, Incoming, Message, Person, Reminder, now
from scrubjay.models.agent import (
    AgentError,
    Cancelled,
    Compaction,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Truncated,
    Usage,
)
from scrubjay.models.transcript import MAX_ANSWER_CHARACTERS, Transcript
from scrubjay.rules.settings import Settings
from scrubjay.turn.endings import (
    CUT_NOTE,
    NO_ANSWER,
    NO_ROOM_TO_ANSWER,
    REASONING_CUT,
    TOOL_NOT_RUN,
    TOOL_NOT_RUN_NOTE,
    final_text,
)
from scrubjay.turn.report import Report

CUT = Truncated()
TOOL = [ToolCall("c", "list_events", "{}"), ToolResult("c", "[]", True)]
CALL = '<tool_call>{"name": "list_events", "arguments": {}}</tool_call>'
HALF = "Stop the server, then delete every folder except"
ASKERS = {
    "person": partial(Incoming, mentions_bot=True),
    "reminder": partial(Reminder, book="T1", repeats=True),
    "single reminder": partial(Reminder, book="T1"),
    "chatter": Incoming,
    "approval": lambda **said: Decision(
        **said, approval="1", is_approved=True, origin=Incoming(**said), books=("T1",)
    ),
}


def transcript_of(events, **options):
    transcript = Transcript(["list_events"], **options)
    for event in events:
        transcript.add(Text("m", event) if isinstance(event, str) else event)
    return transcript


def ending(events, asker="person", fault=None, **settings):
    channel = Channel(platform="slack", id="C1", server="T1", is_dm=False)
    message = Message(ts="1.1", date=now(), author=Person(id="U1", name="ada"), text="hi")
    incoming = ASKERS[asker](channel=channel, message=message)
    return final_text(Report(incoming, Settings(**settings), transcript=transcript_of(events), fault=fault))


@pytest.mark.parametrize(
    ("events", "for_person", "for_reminder", "for_chatter"),
    [
        (["Bake it.", *TOOL, "[SILENT]"], "Bake it.", "", ""),
        (["No new orders today.\n[SILENT]"], "No new orders today.", "", ""),
        (["No new orders today. **[SILENT]**\n"], "No new orders today.", "", ""),
        (["No new orders.\n`[SILENT]`"], "No new orders.\n`[SILENT]`", "", ""),
        (["None. [SILENT]\nNo, one."], *["None. \nNo, one."] * 3),
        (["Then I answer [SILENT]."], *["Then I answer [SILENT]."] * 3),
        (["None. [SILENT]", *TOOL, "One."], *["None.\n\nOne."] * 3),
        (["[SILENT]", *TOOL, "Bake it."], "Bake it.", "Bake it.", "Bake it."),
        ([*TOOL, "[SILENT]"], "", "", ""),
        (["[SILENT] because", CUT], "", "", ""),
        (["<think>Hmm.</think>"], NO_ANSWER, "", ""),
        (["<think>Hmm", CUT], NO_ROOM_TO_ANSWER, NO_ROOM_TO_ANSWER, ""),
        ([Reasoning("r", "Hmm"), CUT], NO_ROOM_TO_ANSWER, NO_ROOM_TO_ANSWER, ""),
        ([CUT], NO_ROOM_TO_ANSWER, NO_ROOM_TO_ANSWER, ""),
        ([CALL], TOOL_NOT_RUN, TOOL_NOT_RUN, ""),
    ],
)
def test_who_waits_decides_what_is_said_of_no_answer(events, for_person, for_reminder, for_chatter):
    texts = [ending(events, asker) for asker in ("person", "reminder", "chatter")]
    assert texts == [for_person, for_reminder, for_chatter]


def test_the_report_of_an_approved_call_outlasts_a_marker_after_it():
    assert ending(["It is ordered. [SILENT]"], "approval") == "It is ordered."


@pytest.mark.parametrize(
    ("events", "fault", "text"),
    [
        (["Tea!"], None, "Tea!"),
        (["[SILENT]"], None, ""),
        ([], None, "hi"),
        ([CUT], None, "hi"),
        ([CALL], None, "hi"),
        (["Te"], AgentError("It failed."), "hi"),
        ([], Cancelled("It was stopped."), "_(Stopped.)_"),
    ],
)
def test_a_single_reminder_that_gets_no_answer_is_posted_as_it_was_set(events, fault, text):
    assert ending(events, "single reminder", fault) == text


@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([HALF, CUT], f"{HALF}\n\n{CUT_NOTE}"),
        ([HALF, Usage(1, 1), CUT, Text("n", ""), Compaction()], f"{HALF}\n\n{CUT_NOTE}"),
        (["Run\n```sh\nrm", CUT], f"Run\n```sh\nrm\n```\n\n{CUT_NOTE}"),
        (["Do **not", CUT], f"Do **not**\n\n{CUT_NOTE}"),
        (["Saving. <tool_ca", CUT], f"Saving.\n\n{CUT_NOTE}"),
        (["One", CUT, *TOOL, "Two."], "One\n\nTwo."),
        (["Lisbon.<|im_end|>and on and on", CUT], "Lisbon."),
        (["Saved! ", CALL.replace("list_events", "create_memory")], f"Saved!\n\n{TOOL_NOT_RUN_NOTE}"),
        (["None are due. ", CALL], "None are due."),
        ([CALL, *TOOL, "None."], "None."),
    ],
)
def test_an_answer_gets_the_notes_that_are_true_of_it(events, text):
    assert ending(events) == text


def test_a_stopped_turn_shows_no_reasoning_and_no_half_tag():
    assert ending(["<think>Hmm"], fault=Cancelled("")) == "_(Stopped.)_"
    assert ending(["Lisbon.<|im_"], fault=Cancelled("")) == "Lisbon.\n\n_(Stopped.)_"


@pytest.mark.parametrize(
    ("events", "text"),
    [
        (["<think>Hmm.</think>Lisbon."], "> 💭 Hmm.\n\nLisbon."),
        (["<think>Hmm</thi", CUT], f"> 💭 Hmm\n\n{NO_ROOM_TO_ANSWER}"),
        (["<think>Hmm.</think>"], f"> 💭 Hmm.\n\n{NO_ANSWER}"),
        (["<think>Hmm.</think>[SILENT]"], ""),
        ([Reasoning("r", "So:\n```\nx"), "Lisbon."], "> 💭 So:\n> ```\n> x\n> ```\n\nLisbon."),
    ],
)
def test_shown_reasoning(events, text):
    assert ending(events, showReasoning=True) == text


@pytest.mark.parametrize("thought", ["hmm " * 250, "a\n" * 500, "a" * 1000])
@pytest.mark.parametrize("is_tagged", [False, True])
def test_an_answer_after_very_long_reasoning_is_delivered(thought, is_tagged):
    events = ["<think>", *[thought] * 400, "</think>"] if is_tagged else [Reasoning("r", thought)] * 400
    assert not transcript_of([*events, "Lisbon."]).must_stop
    text = ending([*events, "Lisbon."], showReasoning=True)
    assert text.endswith(f"{REASONING_CUT}\n\nLisbon.")
    assert len(text) < 10_100


def test_asides_give_way_to_an_answer_that_fills_the_limit():
    answer = "a" * MAX_ANSWER_CHARACTERS
    assert ending([Reasoning("r", "Hmm."), *TOOL, answer], showReasoning=True, showTools=True) == answer


@pytest.mark.parametrize("before", [[], ["<think>", "a" * 4 * MAX_ANSWER_CHARACTERS, "</think>"]])
def test_an_answer_that_passes_the_limit_in_one_event_is_cut_and_says_so(before):
    text, note = ending([*before, "word " * 20_001]).split("\n\n")
    assert (text, "grew too long" in note) == (("word " * 20_000).strip(), True)


def test_an_endless_answer_after_reasoning_is_stopped():
    assert transcript_of(["<think>", "a" * 500, "</think>", *["word "] * 30], limit=100).must_stop
