"""Commands, buttons, the message menu and user installs."""

import pytest

from scrubjay.core.commands import Button
from scrubjay.rules.settings import Settings

CONFIRMING = Button("Confirm", "memory forget confirm", is_dangerous=True)
LONG = [f"word{n}" for n in range(2500)]


@pytest.mark.parametrize("name", ["stop", "new", "memory show", "memory forget", "memory private"])
def test_a_command_is_answered_privately(discord, platform, receive, name):
    channel, ada = discord.channel(), discord.user()
    interaction = discord.command(channel, ada, name)
    command = receive(interaction)
    assert (command.name, command.target, command.incoming.private) == (name, None, False)
    platform.tell(command.incoming.destination, "Done, @everyone.")
    assert [message.text for message in discord.answer(interaction)] == ["Done, @everyone."]
    assert discord.messages(channel) == []


@pytest.mark.parametrize("name", ["memory", "memory confirm", "dance"])
def test_an_unknown_command_is_not_queued(discord, receive, name):
    interaction = discord.command(discord.channel(), discord.user(), name)
    assert receive(interaction) is None
    assert "don't know" in discord.answer(interaction)[0].text


def test_a_long_answer_outwaits_the_defer_and_ends_in_its_button(discord, platform, receive):
    channel, ada = discord.channel(), discord.user()
    interaction = discord.command(channel, ada, "memory forget")
    discord.fail("PATCH .*@original", 404, {"code": 10015, "message": "Unknown Webhook"})
    platform.tell(receive(interaction).incoming.destination, " ".join(LONG[:600]), [CONFIRMING])
    *first, last = discord.answer(interaction)
    assert " ".join(message.text for message in (*first, last)).split() == LONG[:600]
    assert [discord.buttons(message) for message in first] == [[], []]
    assert discord.buttons(last)[0]["style"] == 4

    click = discord.click(last, ada)
    command = receive(click)
    assert (command.name, command.incoming.message.author.id) == ("memory forget confirm", ada)
    platform.tell(command.incoming.destination, "Erased.")
    assert [message.text for message in discord.answer(click)] == ["Erased."]
    assert discord.messages(channel) == []


def test_a_notice_follows_an_answer_and_never_takes_its_place(discord, platform, receive, reply_to):
    channel = discord.channel()
    interaction = discord.ask(channel, discord.user(), "hi")
    incoming = receive(interaction)
    platform.tell(incoming.destination, "Too early.")
    reply_to(incoming).finish("Hello.")
    platform.tell(incoming.destination, "Saved.")
    discord.expire(interaction)
    platform.tell(incoming.destination, "Too late.")
    assert [(m.text, m.ephemeral) for m in discord.answer(interaction)] == [
        ("Hello.", False),
        ("Saved.", True),
    ]


def test_only_the_last_message_of_a_running_answer_has_a_stop_button(
    discord, platform, receive, reply_to, monkeypatch
):
    monkeypatch.setattr("scrubjay.platforms.discord.surfaces.EDIT_SECONDS", 0)
    channel, bob = discord.channel(), discord.user("bob")
    interaction = discord.ask(channel, discord.user(), "hi")
    reply, text = reply_to(receive(interaction)), " ".join(LONG[:400])
    reply.update(lambda: text[:50])
    reply.update(lambda: text)
    first, last = discord.answer(interaction)
    assert discord.buttons(first) == []

    command = receive(discord.click(last, bob))
    assert (command.name, command.target, command.incoming.message.author.id) == (
        "stop",
        interaction["id"],
        bob,
    )
    platform.tell(command.incoming.destination, "Stopped.")
    reply.finish(text)
    assert [discord.buttons(message) for message in discord.messages(channel)] == [[], []]


def test_ask_reads_its_file_roles_and_names(discord, platform, receive):
    channel, ada, bob = discord.channel(), discord.user(), discord.user("bob")
    role = discord.role("staff", members=[ada])
    platform.directory.add([], {channel: "general"}, {channel: discord.guild_id})
    file = discord.attachment("a b.png", b"\x89PNG")
    incoming = receive(discord.ask(channel, ada, f"<@{bob}> in <#{channel}> or <#1>", file=file))
    assert (incoming.message.text, incoming.message.is_command) == ("@bob in #general or <#1>", True)
    assert [b"".join(platform.download(each)) for each in platform.files_of(incoming)] == [b"\x89PNG"]
    assert platform.access(incoming.destination, Settings()).roles() == {role}


@pytest.mark.parametrize("in_dm", [False, True])
def test_the_menu_asks_about_a_message_privately_where_others_are_present(discord, receive, in_dm):
    ada = discord.user()
    channel = discord.dm(ada) if in_dm else discord.channel()
    target = discord.say(channel, ada, "Wie bitte?", attachments=[discord.attachment("a.png", b"x")])
    interaction = discord.ask_about(target, ada)
    incoming = receive(interaction)
    assert (incoming.quoted.ts, incoming.quoted.text) == (target["id"], "Wie bitte?")
    assert [file.name for file in incoming.message.attachments] == ["a.png"]
    assert incoming.private == discord.answer(interaction)[0].ephemeral == (not in_dm)


def test_a_user_install_uses_its_token_alone_and_puts_the_rest_in_a_file(
    discord, platform, receive, reply_to, caplog
):
    channel = discord.channel(guild=discord.guild(bot=False))
    interaction = discord.ask(channel, ada := discord.user(), "who is <@12>?", user_install=True)
    incoming = receive(interaction)
    assert not platform.place(incoming.channel, Settings()).is_public
    assert (
        platform.history(incoming.destination, 20),
        platform.access(incoming.destination, Settings()).roles(),
    ) == ([], set())
    reply = reply_to(incoming, resumed=True)
    reply.update(lambda: " ".join(LONG[:2000]))
    reply.finish(" ".join(LONG))
    messages = discord.answer(interaction)
    shown = " ".join(message.text for message in messages)
    assert shown.split() + discord.file_of(messages[-1]).decode().split() == LONG
    platform.tell(incoming.destination, "Saved.")
    assert discord.answer(interaction)[-1].text == "Saved."

    assert discord.calls == discord.calls_to("/webhooks/")
    assert caplog.records == []

    late = discord.ask(channel, ada, "and now?", user_install=True)
    reply = reply_to(receive(late))
    reply.update(lambda: "Something")
    discord.expire(late)
    reply.finish("Something else.")
    assert [message.text for message in discord.messages(discord.dm(ada))] == ["Something else."]
