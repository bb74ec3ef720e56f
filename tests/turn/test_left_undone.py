"""An answer says that a tool did not run only if the message had asked for what the tool does."""

import json

import pytest

from scrubjay.turn.endings import TOOL_NOT_RUN_NOTE

ANSWER = "Here you are."


@pytest.mark.parametrize(
    ("text", "tool", "is_undone"),
    [
        ("What's my job?", "find_memories", False),
        ("What's my job?", "update_user_memory", False),
        ("what's my job", "update_user_memory", False),
        ("What's my job? Thanks!", "update_user_memory", False),
        ("Tell me my job.", "create_memory", False),
        ("Can you tell me my job?", "update_user_memory", False),
        ("Can you help me with my job?", "update_user_memory", False),
        ("Can you help me remember that I am a nurse?", "update_user_memory", True),
        ("Do you remember my job?", "update_user_memory", False),
        ("I am a nurse.", "find_memories", False),
        ("I am a nurse.", "update_user_memory", True),
        ("Remember my job: nurse", "update_user_memory", True),
        ("Do not forget that I am a nurse", "update_user_memory", True),
        ("Write a note that lunch is at noon", "create_memory", True),
        ("Can you remember that I am a nurse?", "update_user_memory", True),
        ("What's my job? Please forget it.", "update_user_memory", True),
        ("Could you remind me at nine?", "schedule_event", True),
        ("How about a reminder at nine?", "schedule_event", True),
    ],
)
def test_the_note_is_only_for_what_was_asked_for(on_discord, bot, monkeypatch, text, tool, is_undone):
    def next_step(body, *rules):
        return {"say": json.dumps({"name": tool, "arguments": {"content": "x"}}) if body["tools"] else ANSWER}

    # A script in the message would change what the message asks.
    monkeypatch.setattr("tests.scripted.model.next_step", next_step)
    bot.configure(modelProfile="small", learning=False)
    question = on_discord.ask(bot, on_discord.channel(), on_discord.user(), text)
    assert question.texts == [f"{ANSWER}\n\n{TOOL_NOT_RUN_NOTE}" if is_undone else ANSWER]
