"""The log keeps what a message replies to."""

import pytest

from tests.letta_peer.agent import script


def replies(bot, folder):
    return {line["text"]: line.get("replyTo") for line in bot.lines(folder)}


def test_an_answer_and_its_file_reply_to_the_question(bot, chat):
    channel = chat.channel()
    sends = script({"calls": [["send_file", {"name": "a.txt", "content": "acorns"}]]}, {"say": "ok"})
    question = chat.ask(bot, channel, chat.user(), f"hello{sends}")
    assert [line.get("replyTo") for line in bot.lines(chat.folder(channel))] == [None, *[question.ts] * 2]


@pytest.mark.parametrize("source", ["relay", "context", "backfill"])
def test_a_discord_reply_is_kept_and_a_reference_to_elsewhere_is_not(bot, on_discord, discord, source):
    ada, channel, other = discord.user(), discord.channel(), discord.channel("other")
    first, far = discord.say(channel, ada, "first"), discord.say(other, ada, "far")
    near = {"channel_id": channel, "message_id": first["id"]}
    elsewhere = {"type": 0, "channel_id": other, "message_id": far["id"]}
    discord.say(channel, ada, "reply", reply_to=first)
    discord.say(channel, ada, "forward", message_reference=near | {"type": 1})
    discord.say(channel, ada, "crosspost", message_reference=elsewhere, flags=2)
    discord.say(channel, ada, "reply to elsewhere", message_reference=elsewhere, type=19)
    if source == "relay":
        for message in discord.messages(channel):
            assert bot.post("/discord", json=discord.event(message)).ok
        bot.idle()
    elif source == "context":
        on_discord.ask(bot, channel, ada, "hello")
    else:
        bot.configure(watchChannels=[channel])
        bot.run_schedule()
    unlinked = dict.fromkeys(["first", "forward", "crosspost", "reply to elsewhere"])
    assert replies(bot, on_discord.folder(channel)).items() >= (unlinked | {"reply": first["id"]}).items()


def test_a_reply_that_opens_a_thread_replies_only_in_its_own_channel(bot, on_discord, discord):
    ada, channel = discord.user(), discord.channel()
    bot.configure(threadChannels=[channel])
    first = discord.say(channel, ada, "first")
    question = discord.say(channel, ada, f"<@{discord.bot_id}> why?", reply_to=first)
    assert bot.post("/discord", json=discord.event(question)).ok
    bot.idle()
    assert replies(bot, on_discord.folder(channel)) == {"why?": first["id"]}
    assert replies(bot, on_discord.folder(question["id"])) == {"why?": None, "ok": question["id"]}


def test_backfill_links_an_answer_to_its_slash_command(bot, on_discord, discord):
    channel = discord.channel()
    question = on_discord.ask(bot, channel, discord.user(), "hello")
    bot.store.write(f"{on_discord.folder(channel)}/log.jsonl", b"")
    bot.run_schedule()
    assert replies(bot, on_discord.folder(channel)) == {"ok": question.ts}
