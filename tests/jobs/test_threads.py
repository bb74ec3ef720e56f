"""Forums, `threadChannels` and `newForAdminsOnly`."""

import pytest

from scrubjay.memory.history.revisions import Revisions
from scrubjay.rules.tombstones import TOMBSTONES
from tests.letta_peer.agent import everything, newest_user_message, script
from tests.processes import wait_until
from tests.standins.discord_world import CREATE_PUBLIC_THREADS, FORUM


def relay(bot, discord, message):
    assert bot.post("/discord", json=discord.event(message)).ok


def answers(discord, channel):
    return [each.text for each in discord.messages(channel) if each["author"]["id"] == discord.bot_id]


@pytest.fixture
def forum(discord):
    return discord.channel("help", type=FORUM)


@pytest.mark.parametrize("source", ["relay", "sweep"])
@pytest.mark.parametrize(("key", "plain"), [("watchChannels", []), ("helpForums", ["ok"])])
def test_a_new_post_is_answered_once_if_it_mentions_the_bot_or_is_in_a_help_forum(
    bot, discord, forum, source, key, plain, caplog
):
    bot.configure(**{key: [forum]})
    ada = discord.user()
    posts = [
        discord.forum_post(ada, text, forum=forum) for text in (f"<@{discord.bot_id}> hello", "it broke")
    ]
    posts.append(discord.forum_post(ada, "in another forum"))
    discord.say(posts[1], discord.user("bob"), "me too")
    for message in (m for post in posts for m in discord.messages(post)) if source == "relay" else ():
        relay(bot, discord, message)
    bot.idle() if source == "relay" else bot.run_schedule()
    assert [answers(discord, post) for post in posts] == [["ok"], plain, []]
    bot.run_schedule()
    assert [answers(discord, post) for post in posts] == [["ok"], plain, []]
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []


def test_a_help_post_by_someone_who_may_not_ask_is_passed_over_in_silence(bot, discord, forum):
    ada = discord.user()
    bot.configure(helpForums=[forum], deny={"users": [ada]})
    post = discord.forum_post(ada, "it broke", forum=forum)
    relay(bot, discord, discord.messages(post)[0])
    bot.idle()
    assert answers(discord, post) == []


def test_a_missed_help_post_is_answered_although_a_reply_to_it_was_heard(bot, discord, forum):
    ada = discord.user()
    bot.configure(helpForums=[f"#{forum}"])
    post = discord.forum_post(ada, "it broke", forum=forum)
    relay(bot, discord, discord.say(post, discord.user("bob"), "on Linux too"))
    bot.idle()
    bot.run_schedule()
    assert answers(discord, post) == ["ok"]


def test_an_ambient_forums_posts_are_heard(bot, discord, forum, letta):
    bot.configure(ambientChannels=[forum])
    ada = discord.user()
    for post in discord.forum_post(ada, "acorns", forum=forum), discord.forum_post(ada, "walnuts"):
        relay(bot, discord, discord.messages(post)[0])
    bot.pass_time(15)
    bot.idle()
    [request] = letta.model.requests()
    assert "acorns" in newest_user_message(request) and "GENERIC" in newest_user_message(request)


@pytest.mark.slow
def test_five_who_ask_at_once_in_a_thread_channel_all_start_at_once(bot, discord, letta):
    support = discord.channel("support")
    bot.configure(threadChannels=[support])
    held = script({"say": "ok", "gate": letta.model.gate()})
    questions = [
        discord.say(support, discord.user(), f"<@{discord.bot_id}> question{n}{held}") for n in range(5)
    ]
    for question in questions:
        relay(bot, discord, question)
    wait_until(lambda: len(letta.model.requests()) == 5)
    letta.model.open()
    bot.idle()
    bot.run_schedule()
    assert [answers(discord, question["id"]) for question in questions] == [["ok"]] * 5
    assert answers(discord, support) == [] and discord.channels[questions[0]["id"]]["name"].startswith(
        "Question from"
    )
    assert all(everything(request).count("> question") == 1 for request in letta.model.requests())
    assert len(bot.lines(f"discord/{discord.guild_id}/{support}")) == 5


def test_no_thread_is_opened_without_the_permission_or_for_someone_who_is_refused(bot, discord):
    support, ada, bob = discord.channel("support"), discord.user(), discord.user()
    bot.configure(threadChannels=[support], deny={"users": [bob]})
    refused = discord.say(support, bob, f"<@{discord.bot_id}> hello")
    relay(bot, discord, refused)
    bot.idle()
    discord.overwrite(support, discord.bot_id, deny=CREATE_PUBLIC_THREADS)
    relay(bot, discord, discord.say(support, ada, f"<@{discord.bot_id}> hello"))
    bot.idle()
    assert answers(discord, support)[-1] == "ok" and refused["id"] not in discord.channels


@pytest.fixture
def support(bot, discord):
    channel = discord.channel("support")
    bot.configure(threadChannels=[channel])
    return channel


def test_deleting_a_question_withdraws_its_answer_in_the_thread(bot, discord, letta, support):
    held = script({"say": "ok", "gate": letta.model.gate()})
    question = discord.say(support, discord.user(), f"<@{discord.bot_id}> walnut{held}")
    relay(bot, discord, question)
    wait_until(lambda: letta.model.requests())
    del discord.history[support][question["id"]]
    assert bot.post("/discord", json=discord.event(question, "MESSAGE_DELETE")).ok
    thread = Revisions(bot.store, f"discord/{discord.guild_id}/{question['id']}")
    wait_until(lambda: thread.overlay() == {question["id"]: None})
    letta.model.open()
    bot.idle()
    assert answers(discord, question["id"]) == []


def test_the_sweep_does_not_answer_in_the_channel_what_a_thread_has_answered(bot, discord, support):
    ada = discord.user()
    relay(bot, discord, discord.say(support, ada, "chatter"))
    bot.idle()
    bot.run_schedule()
    question = discord.say(support, ada, f"<@{discord.bot_id}> hello")
    relay(bot, discord, question)
    bot.idle()
    bot.configure(threadChannels=[])
    bot.run_schedule()
    assert (answers(discord, question["id"]), answers(discord, support)) == (["ok"], [])


def test_what_is_withheld_in_a_thread_is_withheld_in_its_parent(bot, discord, letta, support):
    question = discord.say(support, discord.user(), f"<@{discord.bot_id}> walnut")
    relay(bot, discord, question)
    bot.idle()
    server, ts = f"discord/{discord.guild_id}", question["id"]
    tombstones = TOMBSTONES.at(bot.store)
    tombstones.update(lambda saved: saved.messages.add(f"{server}/{ts}/{ts}"))
    bot.configure(threadChannels=[], learning=False)
    relay(bot, discord, discord.say(support, discord.user(), f"<@{discord.bot_id}> hazel"))
    bot.idle()
    [last] = [everything(request) for request in letta.model.requests() if "hazel" in everything(request)]
    assert "walnut" not in last
    assert tombstones.read().as_deletions([f"{server}/{support}"]) == {f"{server}/{support}": {ts: None}}


def test_new_in_a_shared_channel_can_be_kept_to_admins(chat, bot, letta):
    ada, admin, general = chat.user(), chat.user(), chat.channel()
    bot.configure(newForAdminsOnly=True, admins=[admin], learning=False)

    def is_remembered_after_new(user, channel):
        chat.send(bot, chat.command_question(channel, ada, "walnut"))
        bot.idle()
        chat.command(bot, channel, user, "new")
        chat.send(bot, chat.command_question(channel, ada, "and?"))
        bot.idle()
        return "walnut" in everything(letta.model.requests()[-1])

    assert is_remembered_after_new(ada, general)
    assert not is_remembered_after_new(admin, general)
    assert not is_remembered_after_new(ada, chat.dm(ada))
