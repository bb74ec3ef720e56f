"""Access lists, limits, instructions and ambient channels."""

import re
import time

import pytest

from scrubjay.app.jobs.turns import BATCH_SECONDS, SETTLE_SECONDS
from tests.letta_peer.agent import call, everything, newest_user_message, script, system_prompt
from tests.processes import wait_until


def test_access_lists(on_discord, discord, bot, letta):
    ada, channel = discord.user(), discord.channel()
    role, thread, dm, server = (
        discord.role("crew", members=[ada]),
        discord.thread(channel),
        discord.dm(ada),
        discord.guild_id,
    )
    cases = [
        (channel, False, {"deny": {"servers": [server]}}),
        (channel, False, {"allow": {"servers": ["1"]}}),
        (thread, False, {"deny": {"channels": [channel]}}),
        (channel, False, {"allow": {"channels": ["1"]}}),
        (dm, False, {"allowDms": False}),
        (channel, False, {"denny": {"channels": [channel]}}),
        (channel, False, {"deny": {"users": [ada]}, "allow": {"roles": [role]}}),
        (channel, False, {"deny": {"roles": [role]}, "allow": {"users": [ada]}}),
        (dm, False, {"allow": {"roles": [role]}}),
        (
            thread,
            True,
            {"allow": {"channels": [channel], "servers": [server], "roles": [role], "users": ["1"]}},
        ),
        (dm, True, {"allow": {"channels": [channel], "users": [int(ada)]}}),
    ]
    for number, (place, allowed, settings) in enumerate(cases):
        bot.configure(**settings)
        (text,) = on_discord.ask(bot, place, ada, "hi").texts
        assert (text == "ok") == allowed, settings
        assert bool(letta.model.requests()) == allowed
        assert bool(bot.files_holding('"text":"hi"')) == (number > 6), "closed or denied, so not logged"


def test_a_thread_whose_parent_is_unknown_is_closed_while_channels_are_denied(on_discord, discord, bot):
    thread = discord.thread(channel := discord.channel())
    bot.configure(deny={"channels": [channel]})
    discord.fail(f"GET /channels/{thread}$", 403, {"code": 50001}, times=None)
    assert "not available here" in on_discord.ask(bot, thread, discord.user(), "hi").texts[0]


def test_outsiders_are_refused_unless_allowed(on_slack, slack, bot):
    channel, outsider, staff = slack.channel(shared=True), slack.user(team_id="T2"), slack.user()
    assert "not available" in on_slack.ask(bot, channel, outsider, "hi").texts[0]
    answered = on_slack.ask(bot, channel, staff, "hi", source_team="T2")
    assert answered.texts == ["ok"]
    assert on_slack.ask(bot, channel, outsider, "thanks", thread=answered.ts, mention=False).texts == []
    bot.configure(allowOutsiders=["T2"])
    assert on_slack.ask(bot, channel, outsider, "hi").texts == ["ok"]


def test_both_limits_hold_across_instances_and_call_no_model(chat, start, letta):
    ada, bob, bot = chat.user(), chat.user(), start()

    def ask(user, text="hi"):
        return chat.ask(start(), chat.channel(), user, text).texts[0]

    bot.configure(turnsPerUserPerHour=2, dailyTokenBudget=20_000, dailyTokensPerUser=0)
    assert [ask(ada), ask(ada)] == ["ok", "ok"]
    assert re.search(r"limit of 2 an hour.*come back in (59|60) minutes", ask(ada))
    assert ask(bob, script({"say": "ok", "prompt_tokens": 20_000})) == "ok"
    assert re.search(r"budget for today.*come back in \d+ (hour|minute)", ask(bob))
    assert len(letta.model.requests()) == 3


def test_instructions_join_the_prompt_of_their_place(on_discord, discord, bot, letta):
    channel = discord.channel()
    bot.configure(instructions={discord.guild_id: "rule-server", channel: "rule-channel", "1": "rule-other"})
    on_discord.ask(bot, discord.thread(channel), discord.user(), "hi")
    assert re.findall(r"rule-(\w+)", system_prompt(letta.model.requests()[0])) == ["server", "channel"]


@pytest.mark.parametrize(("answer", "posted"), [("[SILENT]", []), ("I can help.", ["I can help."])])
def test_an_ambient_channel_gives_chatter_to_the_agent_in_batches(chat, bot, letta, answer, posted):
    channel, ada = chat.channel(), chat.user()
    bot.configure(ambientChannels=[channel])
    texts = [f"chatter-{n}" + script({"say": answer if n == 4 else "[SILENT]"}) for n in range(5)]
    for text in texts:
        message = chat.say(channel, ada, text)
        if chat.name == "slack":
            chat.service.deliver(f"{bot.url}/slack", chat.service.events(message)[0])
        else:
            bot.post("/discord", json=chat.service.event(message)).raise_for_status()
    bot.pass_time(2 * BATCH_SECONDS + SETTLE_SECONDS)
    wait_until(lambda: letta.model.requests("chatter-4"))
    bot.idle()
    requests = letta.model.requests()
    assert len(requests) <= 2, "the messages may fall on both sides of a batch's end"
    assert re.findall(r"chatter-(\d)", everything(requests[-1])) == list("01234")
    assert "This is a GENERIC " in newest_user_message(requests[-1])
    assert chat.public_texts(channel) == texts + posted


def test_a_denied_person_who_speaks_last_does_not_silence_an_ambient_batch(on_discord, discord, bot, letta):
    channel, ada, troll = discord.channel(), discord.user(), discord.user()
    bot.configure(ambientChannels=[channel], deny={"users": [troll]})
    start_of_a_batch = time.time() % BATCH_SECONDS + BATCH_SECONDS - 1
    for user, text in ((ada, "any tips?" + script({"say": "A few."})), (troll, "no")):
        message = discord.say(channel, user, text, age=start_of_a_batch)
        bot.post("/discord", json=discord.event(message)).raise_for_status()
    bot.pass_time(SETTLE_SECONDS)
    bot.idle()
    assert on_discord.public_texts(channel)[1:] == ["no", "A few."]


def test_a_refused_outsider_who_speaks_last_does_not_silence_an_ambient_batch(on_slack, slack, bot):
    channel, ada, outsider = slack.channel(shared=True), slack.user(), slack.user(team_id="T0OTHER")
    bot.configure(ambientChannels=[channel])
    start_of_a_batch = time.time() % BATCH_SECONDS + BATCH_SECONDS - 1
    for user, text in ((ada, "any tips?" + script({"say": "A few."})), (outsider, "no")):
        slack.deliver(
            f"{bot.url}/slack", slack.events(slack.say(channel, user, text, age=start_of_a_batch))[0]
        )
    bot.pass_time(SETTLE_SECONDS)
    bot.idle()
    assert on_slack.public_texts(channel)[1:] == ["no", "A few."]


def test_a_refusal_does_not_count_against_the_hourly_limit(chat, bot):
    closed, ada = chat.channel(), chat.user()
    bot.configure(turnsPerUserPerHour=1, deny={"channels": [closed]})
    assert "not available here" in chat.ask(bot, closed, ada, "hi").texts[0]
    assert chat.ask(bot, chat.channel(), ada, "hi").texts == ["ok"]


@pytest.mark.both_agents
def test_a_denied_person_is_neither_logged_nor_shown_on_any_path(chat, bot, letta):
    channel, ada, troll = chat.channel(), chat.user(), chat.user()

    def send(event):
        if chat.name == "slack":
            chat.service.deliver(f"{bot.url}/slack", event)
        else:
            bot.post("/discord", json=event).raise_for_status()
        bot.idle()

    def say(user, text, **options):
        message = chat.say(channel, user, text, **options)
        send(chat.service.events(message)[0] if chat.name == "slack" else chat.service.event(message))
        return message

    before = say(troll, "pelican logged before")
    bot.configure(deny={"users": [troll]})
    sent = say(troll, "hush sent")
    chat.say(channel, troll, "hush fetched")
    chat.ask(bot, channel, troll, "hush asked")
    edit = chat.service.edit(before, "pelican hush edited")
    send(edit if chat.name == "slack" else chat.service.event(before, "MESSAGE_UPDATE"))
    bot.run_schedule()
    chat.ask(bot, channel, ada, "well?" + script(call("search_history", query="logged before hu"), {}))
    say(
        ada,
        f"<@{chat.bot_id}> and this?",
        **{"thread_ts": sent["ts"]} if chat.name == "slack" else {"reply_to": sent},
    )

    assert len(letta.model.requests()) == 3
    assert re.findall("hush|pelican", everything(letta.model.requests())) == []
    assert bot.files_holding("hush") == []


def test_a_denied_user_group_that_slack_will_not_list_lets_nobody_in(on_slack, slack, bot, caplog):
    channel, ada = slack.channel(), slack.user()
    slack.scopes.remove("usergroups:read")
    bot.configure(deny={"roles": ["81384788765712384"]})
    assert on_slack.ask(bot, channel, ada, "hi").texts == ["ok"]
    bot.configure(deny={"roles": [slack.group(ada)]})
    assert "not available to you" in on_slack.ask(bot, channel, ada, "hi").texts[0]
    assert "usergroups:read" in caplog.text
