"""Ordinary messages, their edits, and events."""

import pytest

from scrubjay.core.chat import Person, Reminder, now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import encode
from scrubjay.platforms.discord.webhook import read_relayed
from scrubjay.rules.settings import Settings
from tests.standins.discord_world import READ_MESSAGE_HISTORY


def test_each_message_gets_its_type(discord, receive):
    channel, ada, bot = discord.channel(), discord.user(), discord.bot_id
    own, other = discord.say(channel, bot, "mine"), discord.say(channel, ada, "hers")
    (own_role,), staff = discord.roles_of(discord.guild_id, bot), discord.role("staff")

    def read(text, where=channel, **fields):
        incoming = receive(discord.event(discord.say(where, ada, text, **fields)))
        return incoming.type, incoming.message.text, incoming.quoted and incoming.quoted.text

    assert read("hi", discord.dm(ada)) == ("DM", "hi", None)
    assert read(f"<@!{bot}> hi") == read(f"<@&{own_role}> hi") == ("MENTION", "hi", None)
    assert read(f"<@{bot}> hi", reply_to=own) == ("MENTION", "hi", "mine")
    assert read("hi", reply_to=own) == ("REPLY", "hi", "mine")
    assert read("hi", reply_to=other) == ("GENERIC", "hi", "hers")
    assert read(f"<@&{staff}>")[0] == "GENERIC"

    not_loaded = discord.event(discord.say(channel, ada, "hi", reply_to=own))
    del not_loaded["d"]["referenced_message"]
    assert receive(not_loaded).replies_to_bot
    starter = discord.messages(discord.thread(channel, start=other))[0]
    ignored = own, starter, discord.say(channel, ada, "a thread's name", type=18)
    assert [receive(discord.event(message)) for message in ignored] == [None] * 3


def test_a_polled_message_has_reactions_names_roles_and_a_place(discord, platform):
    parent, ada = discord.channel(parent_id="5"), discord.user()
    role, thread = discord.role("staff", members=[ada]), discord.thread(parent)
    platform.directory.add([Person(id="77", name="carol")], {})
    message = discord.say(thread, ada, "ask <@77>")
    discord.react(message, "👍", 2)
    discord.react(message, "jay", emoji_id="9")
    incoming = platform.receive({"message": message | {"guild_id": discord.guild_id}})
    assert (incoming.message.text, incoming.message.reactions) == ("ask @carol", {"👍": 2, ":jay:": 1})
    assert platform.access(incoming.destination, Settings()).roles() == {role}
    assert platform.place(incoming.channel, Settings()).parent == parent
    outer = incoming.channel.model_copy(update={"id": parent, "folder": parent})
    assert platform.place(outer, Settings()).parent is None
    platform.tell(incoming.destination, "Saved.")
    assert discord.calls_to("^POST") == []


@pytest.mark.parametrize("obstacle", [None, "deleted", "no history"])
def test_the_answer_is_a_reply_where_it_can_be(discord, receive, reply_to, obstacle):
    channel = discord.channel()
    question = discord.say(channel, discord.user(), "hi")
    reply = reply_to(receive(discord.event(question)))
    question.deleted = obstacle == "deleted"
    if obstacle == "no history":
        discord.overwrite(channel, discord.bot_id, deny=READ_MESSAGE_HISTORY)
    reply.signal_busy()
    reply.finish("word " * 500)
    targets = [m.get("message_reference", {}).get("message_id") for m in discord.messages(channel)[-2:]]
    assert targets == [None if obstacle else question["id"], None]
    assert len(discord.calls_to("/typing")) == 1


def test_a_second_attempt_takes_the_button_off_what_the_first_posted(discord, receive, reply_to):
    channel = discord.channel()
    incoming = receive(discord.event(discord.say(channel, discord.user(), "hi")))
    reply_to(incoming).update(lambda: "Hello.")
    _, answer = discord.messages(channel)
    assert discord.buttons(answer)
    reply_to(incoming).finish("Hello.")
    assert (len(discord.messages(channel)), discord.buttons(answer)) == (2, [])


def test_edits_and_deletions_are_revisions_with_jobs_of_their_own(discord, receive):
    channel = discord.channel()
    message = discord.say(channel, discord.user(), "one")
    assert receive(discord.event(message, "MESSAGE_UPDATE")) is None
    events = [discord.event(discord.edit(message, text), "MESSAGE_UPDATE") for text in ("two", "three")]
    events.append(discord.event(message, "MESSAGE_DELETE"))
    assert [(r.ts, r.text) for r in map(receive, events)] == [
        (message["id"], t) for t in ("two", "three", None)
    ]
    assert len({read_relayed(encode(event)).job.name for event in [discord.event(message), *events * 2]}) == 4

    own = discord.edit(discord.say(channel, discord.bot_id, "a"), "ab")
    assert receive(discord.event(own, "MESSAGE_UPDATE")) is None
    discord.message_content_intent = False
    assert receive(discord.event(message, "MESSAGE_UPDATE")) is None


@pytest.mark.parametrize("field", ["id", "channel_id", "guild_id"])
def test_a_relayed_id_cannot_become_a_path(field):
    with pytest.raises(Malformed, match=field):
        read_relayed(encode({"t": "MESSAGE_DELETE", "d": {"id": "1", "channel_id": "2", field: "../x"}}))


@pytest.mark.parametrize("private", [False, True])
def test_an_event_is_placed_by_its_date_and_a_private_one_goes_to_a_dm(
    discord, platform, receive, reply_to, private
):
    channel, ada = discord.channel(), discord.user()
    discord.say(channel, discord.bot_id, "earlier", age=5)
    asked = receive(discord.ask(channel, ada, "remind me", private=True))
    message = asked.message.model_copy(update={"ts": "event-" + "x" * 100, "date": now()})
    event = Reminder(channel=asked.channel, message=message, private=private, book=channel)
    discord.say(channel, ada, "later", age=-5)
    assert [message.text for message in platform.history(event.destination, 20)] == ["earlier"]

    reply_to(event).update(lambda: "It is")
    reply_to(event, resumed=True).finish("It is time.")
    platform.tell(event.destination, "Saved.")
    public, dm = ([m.text for m in discord.messages(each)] for each in (channel, discord.dm(ada)))
    assert (public[1:-1], dm) == (([], ["It is time."]) if private else (["It is time."], []))
    assert discord.calls_to("/webhooks|/typing") == []


def test_a_mention_relayed_twice_is_answered_once_as_a_reply(discord, bot):
    channel = discord.channel()
    question = discord.say(channel, discord.user(), f"<@{discord.bot_id}> hi")
    for _ in range(2):
        assert bot.post("/discord", json=discord.event(question)).status_code == 200
        bot.idle()
    _, answer = discord.messages(channel)
    assert (answer.text, answer["message_reference"]["message_id"]) == ("ok", question["id"])
    assert discord.buttons(answer) == []


@pytest.mark.parametrize("code", [50021, 50035])
def test_a_refused_reply_is_sent_as_an_ordinary_message(discord, receive, reply_to, code):
    channel = discord.channel()
    incoming = receive(discord.event(discord.say(channel, discord.user(), "hi")))
    discord.fail("POST /channels/.*/messages", 400, {"code": code, "message": "Refused"})
    reply_to(incoming).finish("Hello.")
    _, answer = discord.messages(channel)
    assert (answer.text, answer.get("message_reference")) == ("Hello.", None)


def test_an_answer_ends_whole_in_a_thread_that_is_closed_meanwhile(discord, receive, reply_to):
    thread = discord.thread(discord.channel())
    reply = reply_to(receive(discord.event(discord.say(thread, discord.user(), "hi"))))
    reply.update(lambda: "Hello.")
    discord.channels[thread]["thread_metadata"]["archived"] = True
    reply.finish("Hello. Goodbye.")
    assert [(m.text, discord.buttons(m)) for m in discord.messages(thread)[1:]] == [("Hello. Goodbye.", [])]


def test_a_notice_follows_an_answer_that_has_no_flags(discord, platform, receive, reply_to):
    incoming = receive(interaction := discord.ask(discord.channel(), discord.user(), "hi"))
    reply_to(incoming).finish("Hello.")
    discord.fail("GET /webhooks/.*/@original", 200, {"id": "1", "content": "Hello."})
    platform.tell(incoming.destination, "Saved.")
    assert discord.answer(interaction)[-1].text == "Saved."
