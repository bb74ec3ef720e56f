"""After a lost connection, the questions of the last hour are answered, also in channels that are new."""

import pytest

from scrubjay.platforms.discord.forwarder import MISSED
from scrubjay.platforms.webhook import reconnected_job
from tests.cli.commands import scrubjay
from tests.letta_peer.agent import script

__all__ = ["scrubjay"]


@pytest.fixture
def bot(start, slack):
    return start(SCRUBJAY_CONNECT="1", SLACK_APP_TOKEN=slack.app_token)


def reconnect(chat, bot):
    if chat.name == "discord":
        bot.post("/discord", json=MISSED).raise_for_status()
    else:
        bot.runtime.queue.put(reconnected_job("slack"))
        bot.runtime.queue.resume()
    bot.idle()
    assert bot.store.list(".state/failed") == []


def mention(chat, channel, text="hello", **fields):
    return chat.say(channel, chat.user(), f"<@{chat.bot_id}> {text}", **fields)


def answers(chat, channel):
    return [message.text for message in chat.own_in(channel)]


def test_a_question_in_a_new_channel_is_answered_once_and_nothing_else_is_taken(chat, bot):
    new, old, quiet, closed = (chat.channel(name) for name in ("new", "old", "quiet", "closed"))
    bot.configure(deny={"channels": [closed]})
    mention(chat, old, age=2 * 3600)
    mention(chat, new)
    mention(chat, closed)
    chat.say(quiet, chat.user(), "chatter")
    for _ in range(2):
        reconnect(chat, bot)
    assert [answers(chat, channel) for channel in (new, old, quiet, closed)] == [["ok"], [], [], []]
    assert bot.lines(chat.folder(quiet)) == []


def test_new_threads_and_posts_are_found_past_channels_that_the_bot_cannot_read(on_discord, discord, bot):
    hidden = discord.channel(private=True)
    discord.overwrite(hidden, discord.bot_id, deny=1 << 10)
    mention(on_discord, hidden)
    thread = discord.thread(discord.channel())
    mention(on_discord, thread)
    post = discord.forum_post(discord.user(), f"<@{discord.bot_id}> hello")
    reconnect(on_discord, bot)
    assert [answers(on_discord, each) for each in (hidden, thread, post)] == [[], ["ok"], ["ok"]]


def test_a_live_message_that_comes_first_does_not_hide_the_missed_question(on_discord, discord, bot):
    channel = discord.channel()
    mention(on_discord, channel, age=600)
    bot.post("/discord", json=discord.event(discord.say(channel, discord.user(), "chatter")))
    bot.idle()
    bot.run_schedule()
    reconnect(on_discord, bot)
    assert answers(on_discord, channel) == ["ok"]


def test_a_purged_question_gets_no_reply(chat, bot, scrubjay):
    channel = chat.channel()
    chat.ask(bot, chat.channel("other"), ada := chat.user(), "hello")
    chat.say(channel, ada, f"<@{chat.bot_id}> hello")
    scrubjay("purge", "--user", ada, "--yes", env=bot.env)
    reconnect(chat, bot)
    assert answers(chat, channel) == []


def test_on_slack_a_first_dm_and_a_mention_in_a_thread_are_found(on_slack, slack, bot):
    ada, channel = slack.user(), slack.channel()
    slack.say(slack.im(ada), ada, "psst")
    mention(on_slack, channel, thread_ts=slack.say(channel, ada, "a topic")["ts"])
    reconnect(on_slack, bot)
    assert [answers(on_slack, each) for each in (slack.im(ada), channel)] == [["ok"], ["ok"]]


def test_on_slack_the_sweep_answers_in_a_known_channel_only_in_socket_mode(on_slack, slack, bot, start):
    channels = slack.channel("by webhook"), slack.channel("by socket")
    for channel, each in zip(channels, (start(), bot), strict=True):
        on_slack.ask(each, channel, slack.user(), "hello")
        each.run_schedule()
        mention(on_slack, channel, "missed")
        each.run_schedule()
        each.runtime.queue.close()
    assert [answers(on_slack, channel) for channel in channels] == [["ok"], ["ok", "ok"]]


def test_on_slack_what_another_workspace_has_answered_is_left_alone(on_slack, slack, bot):
    ada, channel = slack.user(), slack.channel()
    slack.say(slack.im(ada), ada, "psst")
    slack.say(slack.im(ada), slack.bot_user_id, "earlier")
    root = mention(on_slack, channel)
    slack.say(channel, slack.bot_user_id, "earlier", thread_ts=root["ts"])
    root["reply_users"] = [slack.bot_user_id]
    reconnect(on_slack, bot)
    assert [answers(on_slack, each) for each in (slack.im(ada), channel)] == [["earlier"], ["earlier"]]


def test_on_slack_a_missed_question_from_another_company_is_still_refused(on_slack, slack, bot):
    channel, outsider = slack.channel(shared=True), slack.user("eve", team_id="T0THER0001")
    message = slack.say(channel, outsider, f"<@{slack.bot_user_id}> hello")
    del message["team"], message["user_team"]
    reconnect(on_slack, bot)
    assert "ok" not in answers(on_slack, channel)
    assert "not available to you" in str(on_slack.seen_by(channel, outsider))


def test_on_slack_a_mention_in_an_old_thread_of_a_new_channel_is_found(on_slack, slack, bot, monkeypatch):
    monkeypatch.setattr("scrubjay.platforms.slack.backlog.PAGE_SIZE", 2)
    ada, channel = slack.user(), slack.channel()
    root = slack.say(channel, ada, "an old topic", age=3 * 3600)
    for _ in range(3):
        slack.say(channel, ada, "chatter", age=2 * 3600)
    mention(on_slack, channel, thread_ts=root["ts"])
    reconnect(on_slack, bot)
    assert answers(on_slack, channel) == ["ok"]


@pytest.mark.parametrize("place", ["dm", "known dm", "thread", "root"])
def test_on_slack_a_later_answer_to_something_else_hides_no_question(on_slack, slack, bot, place):
    ada, thread = slack.user(), None
    channel = slack.im(ada) if "dm" in place else slack.channel()
    if place == "known dm":
        on_slack.ask(bot, channel, ada, "hello")
        bot.run_schedule()
    if place == "thread":
        thread = slack.say(channel, ada, "a topic")["ts"]
    text = f"<@{slack.bot_user_id}> hello" + script({"say": "missed"})
    missed = slack.say(channel, ada, text, **{"thread_ts": thread} if thread else {})
    if place == "root":
        thread, missed["reply_users"] = missed["ts"], [slack.bot_user_id]
    on_slack.ask(bot, channel, ada, script({"say": "live"}), thread=thread)
    for _ in range(2):
        reconnect(on_slack, bot)
        bot.run_schedule()
    assert [text for text in answers(on_slack, channel) if text != "ok"] == ["live", "missed"]


def test_a_question_in_a_postponed_channel_is_found(on_slack, slack, bot, scrubjay):
    channel = slack.channel()
    slack.say(channel, slack.user(), "long ago", age=10 * 24 * 3600)
    scrubjay("backfill", "--server", slack.team_id, env=bot.env)
    bot.run_schedule()
    mention(on_slack, channel)
    reconnect(on_slack, bot)
    assert answers(on_slack, channel) == ["ok"]
