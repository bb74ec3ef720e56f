"""Sessions, compaction, and conversations that Letta has lost."""

import pytest

from tests.letta_peer.agent import RestAgentUnderTest, everything, script

pytestmark = pytest.mark.both_agents


def kinds(bot, chat, channel):
    return [line["type"] for line in bot.context(chat.folder(channel))]


def test_a_quiet_spell_starts_a_session_and_the_agent_is_told(on_discord, discord, bot, letta):
    channel, ada = discord.channel(), discord.user()
    discord.react(discord.say(channel, ada, "a good joke", age=3 * 3600), "😂", 4)
    on_discord.ask(bot, channel, ada, "first")
    on_discord.ask(bot, channel, ada, "second")
    prompt = everything(letta.model.requests()[-1])
    assert (prompt.count("[session]"), "3 hours" in prompt, "😂" in prompt) == (1, True, False)
    assert kinds(bot, on_discord, channel).count("session") == 1

    bot.configure(idleMinutes=0, reactionSummaries=True)
    on_discord.ask(bot, channel, ada, "third")
    prompt = everything(letta.model.requests()[-1])
    assert (prompt.count("[session]"), '😂\\":4' in prompt) == (2, True)
    assert kinds(bot, on_discord, channel)[-3:] == ["session", "message", "message"]


@pytest.mark.parametrize("by", ["our limit", "letta itself"])
def test_compaction_is_recorded_and_later_prompts_start_from_it(on_discord, start, peer, by):
    letta = RestAgentUnderTest(peer, context_window_limit=30_000)
    bot, channel, ada = (
        start(**letta.env, LETTA_CONTEXT_MESSAGE_COUNT="0"),
        on_discord.channel(),
        on_discord.user(),
    )
    bot.configure(contextTokenLimit=10_000 if by == "our limit" else 1_000_000, learning=False)
    for number in range(4):
        on_discord.ask(bot, channel, ada, f"early-{number}")
    full = {"say": "plain answer", "prompt_tokens": 12_000 if by == "our limit" else 99_999}
    assert on_discord.ask(bot, channel, ada, script(full)).texts == ["plain answer"]
    (compaction,) = [line for line in bot.context(on_discord.folder(channel)) if line["type"] == "compaction"]
    assert "SCRIPTED SUMMARY" in compaction["summary"]
    on_discord.ask(bot, channel, ada, "later-question" + script({"say": ["later", "-answer"]}))
    assert len(bot.lines(on_discord.folder(channel))) == 12

    assert letta.client.conversations.list(agent_id=letta.id) == []
    assert on_discord.ask(bot, channel, ada, "and now?").texts == ["ok"]
    prompt = everything(letta.model.requests()[-1])
    assert [text in prompt for text in ("SCRIPTED SUMMARY", "later-question", "later-answer", "early-")] == [
        True,
        True,
        True,
        False,
    ]


def test_a_new_agent_takes_over_the_conversation(on_discord, start, peer):
    channel, ada, successor = on_discord.channel(), on_discord.user(), RestAgentUnderTest(peer)
    on_discord.ask(old := start(), channel, ada, "an old question")
    # Both share the workspace's queue, so the old one must not take the next job.
    old.runtime.queue.close(wait_seconds=2)
    on_discord.ask(start(**successor.env), channel, ada, "hello")
    assert everything(successor.model.requests()[0]).count("an old question") == 1
