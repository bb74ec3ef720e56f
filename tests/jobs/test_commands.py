"""/memory, /new and /stop."""

import re

import pytest

from tests.letta_peer.agent import call, everything, remember, script
from tests.processes import wait_until


def said(messages):
    return "\n".join(message.text for message in messages)


@pytest.mark.both_agents
@pytest.mark.slow
def test_a_person_sees_hides_and_erases_what_is_kept(chat, bot, letta):
    ada, bob, channel = chat.user("ada"), chat.user("bob"), chat.channel()
    bot.configure(learning=False)
    note = call("create_memory", content="fact-note", attached_to=[{"type": "user", "id": ada}])
    first = chat.ask(bot, channel, ada, script(remember("fact-public"), note))
    chat.ask(bot, chat.dm(ada), ada, script(remember("fact-dm")))
    chat.ask(
        bot,
        chat.channel(private=True),
        bob,
        script(call("create_memory", **note["calls"][0][1] | {"content": "fact-hidden"})),
    )
    notices = chat.service.ephemeral(ada) if chat.name == "slack" else first.answer()[1:]
    assert notices[0].ephemeral
    assert "I saved something about you" in notices[0].text

    shown = said(chat.command(bot, channel, ada, "memory show"))
    assert [fact for fact in ("public", "dm", "note", "hidden") if f"fact-{fact}" in shown] == [
        "public",
        "dm",
        "note",
    ]
    assert re.findall(r"fact-(\w+)", said(chat.command(bot, channel, bob, "memory show"))) == ["hidden"]

    def loads_on_mention():
        chat.ask(bot, chat.channel(), bob, f"<@{ada}>?")
        return "fact-" in everything(letta.model.requests()[-1])

    chat.command(bot, channel, ada, "memory private")
    assert not loads_on_mention()
    chat.command(bot, channel, ada, "memory private")
    assert loads_on_mention()

    (warning,) = chat.command(bot, channel, ada, "memory forget")
    bot.idle()
    assert "fact-public" in letta.blocks(letta.label(chat.name, ada))[0].value
    chat.click(bot, warning, ada)
    bot.idle()
    assert said(chat.command(bot, channel, ada, "memory show")).startswith("I have nothing about you")
    assert not loads_on_mention()


def test_memory_commands_work_on_each_back_end_and_store(on_discord, install):
    (bot, _), ada = install, on_discord.user()
    channel = on_discord.dm(ada)
    on_discord.ask(bot, channel, ada, script(remember("fact-dm")))
    assert "fact-dm" in said(on_discord.command(bot, channel, ada, "memory show"))
    on_discord.click(bot, on_discord.command(bot, channel, ada, "memory forget")[0], ada)
    bot.idle()
    assert "fact-dm" not in said(on_discord.command(bot, channel, ada, "memory show"))


@pytest.mark.both_agents
def test_new_starts_afresh_and_keeps_peoples_memory(chat, bot, letta):
    ada = chat.user()
    channel = chat.dm(ada)
    bot.configure(learning=False)
    chat.ask(bot, channel, ada, "old-topic" + script(remember("keeps bees"), {"say": "old-answer"}))
    assert "fresh" in said(chat.command(bot, channel, ada, "new"))
    chat.ask(bot, channel, ada, "hello again")
    prompt = everything(letta.model.requests()[-1])
    assert "keeps bees" in prompt
    assert "old-" not in prompt
    assert [line["type"] for line in bot.context(chat.folder(channel))].count("session") == 2


def test_the_asker_or_an_admin_stops_an_answer_from_another_instance(chat, start, spawn, letta):
    bot, channel = start(), chat.channel()
    other = spawn()
    ada, bob, admin = chat.user(), chat.user(), chat.user()
    bot.configure(admins=[admin])
    for stopper in (ada, admin):
        step = {"say": ["So far ", "so good", " but never this"], "gate": letta.model.gate(), "after": 2}
        question = chat.send(bot, chat.command_question(channel, ada, script(step)))
        wait_until(lambda: "so good" in "".join(question.texts))  # noqa: B023
        assert "Only the person who asked" in said(chat.command(other, channel, bob, "stop"))
        if stopper == ada:
            chat.command(other, channel, ada, "stop")
        else:
            chat.click(other, question.answer()[0], admin)
        bot.idle()
        assert question.texts == ["So far so good\n\n_(Stopped.)_"]
        assert chat.service.buttons(question.answer()[0]) == []
    assert letta.client.runs.list(agent_id=letta.id, active=True).items == []
    assert letta.attached_people() == []
    letta.model.open()
    assert "not answering" in said(chat.command(bot, channel, ada, "stop"))
    after = chat.send(bot, chat.command_question(channel, ada, "still there?"))
    bot.idle()
    assert after.texts == ["ok"]
    assert "> So far so good" in everything(letta.model.requests("still there?")[0])


def test_on_slack_new_covers_later_mentions_and_is_no_command_alone_in_a_dm(on_slack, bot, letta):
    channel, ada = on_slack.channel(), on_slack.user()
    on_slack.say(channel, ada, "old-topic")
    on_slack.command(bot, channel, ada, "new")
    on_slack.ask(bot, channel, ada, "hello")
    assert "old-topic" not in everything(letta.model.requests()[0])
    assert on_slack.ask(bot, on_slack.dm(ada), ada, "New").texts == ["ok"]


def test_a_plain_discord_dm_gets_a_notice_that_stays_out_of_the_history(on_discord, discord, bot, letta):
    ada = discord.user()
    dm = discord.dm(ada)
    for text in script(remember("bees")), "and then?":
        bot.post("/discord", json=discord.event(discord.say(dm, ada, text)))
        bot.idle()
    bot.run_schedule()

    assert ["I saved something" in text for text in on_discord.public_texts(dm)] == [0, 0, 1, 0, 0]
    assert "I saved something" not in everything(letta.model.requests()[-1])
    assert bot.files_holding("I saved something") == []


def test_new_in_the_middle_of_an_answer_is_answered_at_once_and_applies_to_the_next_question(
    chat, bot, letta
):
    ada, model = chat.user(), letta.model
    channel = chat.dm(ada)
    bot.configure(learning=False)
    chat.send(bot, chat.question(channel, ada, "walnut" + script({"say": "ok", "gate": model.gate()})))
    wait_until(model.requests)
    assert "fresh conversation" in chat.command(bot, channel, ada, "new")[-1].text
    chat.send(bot, chat.question(channel, ada, "acorn"))
    wait_until(lambda: len(bot.store.list(".state/inbox")) == 2)
    model.open()
    bot.idle()
    assert "walnut" not in everything(model.requests("acorn")[0])
