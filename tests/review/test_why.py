"""A turn's record, in `scrubjay why` and in a message's menu."""

import json
import re

import pytest

from scrubjay.core.chat import now
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.turn import drain
from tests.letta_peer.agent import call, remember, script
from tests.search.server import DAY, Server


def ask(here, text, *steps, channel=None, user=None, **options):
    text += script(*steps) if steps else ""
    return here.chat.ask(here.bot, channel or here.general, user or here.ada, text, **options)


def link_to(here, question):
    return here.chat.link(question.channel, here.chat.id_of(question.answer()[0]))


@pytest.fixture
def busy_turn(here, scrubjay, tmp_path):
    """A turn that is given something of every kind."""
    env, server = here.bot.env, here.chat.server
    (tmp_path / "bees.md").write_text("# Hives\nPaint a hive white.")
    scrubjay(
        "knowledge", "add", "bees.md", "--server", server, "--base-url", "https://example.com/d", env=env
    )
    scrubjay("memory", "add", "--server", server, "--user", here.ada, "Keeps bees", env=env)
    scrubjay("memory", "add", "--server", server, "The club's hive is by the pond", env=env)
    Server(here.chat, here.bot, here.letta).log(here.other, "we agreed to move the hive in May")
    here.bot.configure(learning=False, persona="I am a beekeeper.", instructions={"*": "Never hurry."})
    here.bot.store.write("memory.md", b"Honey is sold on Sundays.")
    here.chat.say(here.general, here.bob, "good morning all")
    steps = call("list_events"), {"say": "In May.", "prompt_tokens": 1234}
    return ask(here, "What did we say about the hive?", *steps)


@pytest.mark.both_agents
def test_a_link_to_a_question_or_its_answer_gives_all_that_the_turn_drew_on(here, busy_turn, why):
    printed = why(link_to(here, busy_turn))
    assert printed == why(f"<{here.chat.link(here.general, busy_turn.ts)}>")
    for shown in (
        *("MENTION", here.ada, "#general", "What did we say about the hive?", "In May."),
        *("I am a beekeeper.", "Never hurry.", "Honey is sold", "Keeps bees", "by the pond"),
        *("https://example.com/d/bees.md#hives", "Paint a hive white.", "move the hive in May"),
        *("good morning all", "Called list_events", "scripted", "tokens in, 10 out", "Until the first words"),
    ):
        assert shown in printed
    assert "since" not in printed
    record = json.dumps(here.bot.context(here.chat.folder(here.general))[-1]["record"])
    assert not any(
        text in record for text in ('bees"', "pond", "white", "in May", "hurry", "Honey", "morning")
    )


def test_what_has_changed_since_says_so(here, busy_turn, why, scrubjay):
    env = here.bot.env
    scrubjay("memory", "edit", here.facts()[0]["id"], "Keeps wasps", env=env)
    scrubjay("knowledge", "remove", "--all", "--server", here.chat.server, env=env)
    here.bot.configure(instructions={"*": "Always hurry."})
    printed = why(link_to(here, busy_turn))
    assert "(changed since): Keeps bees" in printed and "wasps" not in printed
    assert "(changed since, to this): Always hurry." in printed and "persona (removed since)" in printed
    assert "#hives (changed or removed since)" in printed


@pytest.mark.parametrize("how", ["tool", "unlearned", "learned"])
def test_what_is_forgotten_shows_as_forgotten_in_every_turn_that_had_it(here, why, word, how):
    fact = f"I keep a {(secret := word())}"
    told = ask(here, "note this", remember(fact)) if how == "tool" else here.tell(fact)
    if how == "learned":
        here.learn()
    used = ask(here, "what do I keep?", {"say": f"A {secret}."}, channel=here.other)
    assert fact in why(link_to(here, used)) and fact in here.chat.why(here.bot, used.answer()[0], here.ada)
    here.forget()
    shown = [why(link_to(here, each)) for each in (told, used)]
    shown.append(here.chat.why(here.bot, used.answer()[0], here.ada))
    assert all("forgotten" in each and secret not in each for each in shown)


def test_a_refused_and_a_failed_turn_have_records_and_a_closed_place_has_none(here, why):
    failed = ask(here, "one", {"status": 401})
    here.bot.configure(turnsPerUserPerHour=1)
    refused = ask(here, "two")
    here.bot.configure(deny={"channels": [here.other]})
    closed = ask(here, "three", channel=here.other)
    assert "Model failed" in why(link_to(here, failed))
    assert "Refused: Sorry, you have reached your limit" in why(link_to(here, refused))
    assert "two" in why(link_to(here, refused))
    assert "has no turn" in why(link_to(here, closed), exits=1)
    assert here.bot.files_holding("three") == []


def test_a_purge_and_retention_take_the_record(here, why, scrubjay):
    adas, bobs = ask(here, "hello"), ask(here, "hello", user=here.bob, channel=here.other)
    scrubjay("purge", "--user", here.ada, "--yes", env=here.bot.env)
    assert "has no turn" in why(link_to(here, adas), exits=1) and "hello" in why(link_to(here, bobs))
    here.bot.configure(retentionDays=1)
    here.bot.runtime.clock.advance(2 * DAY)
    here.bot.run_schedule()
    assert "has no turn" in why(link_to(here, bobs), exits=1)


def test_a_dm_and_a_private_question_that_is_a_message_are_found(on_slack, bot, why):
    ada, general = on_slack.user(), on_slack.channel()
    for channel, text in (on_slack.dm(ada), "in a DM"), (general, "ask private in a whisper"):
        question = on_slack.ask(bot, channel, ada, text)
        assert text.removeprefix("ask private ") in why(on_slack.link(channel, question.ts))


def test_a_turn_in_format_1_shows_what_its_context_has(guild, why):
    question = ask(guild, "hello", call("list_events"), {"say": "Hi \x1b[2J\nModel"})
    path = f"{guild.chat.folder(guild.general)}/context.jsonl"
    lines = [
        {k: v for k, v in line.items() if k != "record"} for line in guild.bot.lines(*path.rsplit("/", 1))
    ]
    guild.bot.store.write(path, "".join(json.dumps(line) + "\n" for line in lines).encode())
    printed = why(link_to(guild, question))
    assert "An older release" in printed and "Called list_events" in printed
    assert "\x1b" not in printed and "\nModel" not in printed


@pytest.mark.parametrize(
    "link", ["hello", "https://discord.com/channels/1/2", "../../etc/1", "https://a.b/c"]
)
def test_what_is_no_link_to_a_message_is_named(why, link):
    assert "not a link to a message" in why(link, exits=1)


def test_the_asker_alone_is_shown_what_their_answer_drew_on(here, busy_turn):
    answer, before = busy_turn.answer()[0], here.chat.public_texts(here.general)
    shown = here.chat.why(here.bot, answer, here.ada)
    for expected in "Keeps bees", "by the pond", "bees.md#hives", here.other, "list_events", "instructions":
        assert expected in shown
    assert not any(text in shown for text in ("Never hurry", "Honey", "beekeeper"))
    assert (
        here.chat.why(here.bot, answer, here.bob)
        == "Only the person who asked can see what that answer drew on."
    )
    assert here.chat.public_texts(here.general) == before
    assert "no record" in here.chat.why(here.bot, here.chat.say(here.general, here.bob, "hm"), here.ada)


def test_the_asker_is_not_shown_what_has_been_hidden_from_them_since(here, scrubjay):
    scrubjay(
        "memory", "add", "--server", here.chat.server, "--user", here.bob, "Plays the oboe", env=here.bot.env
    )
    server = Server(here.chat, here.bot, here.letta)
    server.log(here.other, "the concert was moved")
    answer = ask(here, f"What did <@{here.bob}> say about the concert?").answer()[0]
    assert all(each in here.chat.why(here.bot, answer, here.ada) for each in ("oboe", here.other))
    here.command("memory private", user=here.bob)
    server.make_private(here.other)
    if here.chat.name == "slack":
        here.chat.service.absent.add((here.other, here.ada))
    shown = here.chat.why(here.bot, answer, here.ada)
    assert shown.count("not for you to see now") == 2 and "oboe" not in shown and here.other not in shown


def test_why_alone_is_a_question(on_slack, bot):
    ada = on_slack.user()
    assert on_slack.ask(bot, on_slack.dm(ada), ada, "why").texts == ["ok"]


def test_what_a_later_turn_thought_of_a_forgotten_message_is_withheld(guild, why):
    guild.learn("I keep a tarantula")
    # Escaped, so that Bob's own message does not hold the word.
    steps = script(call("search_history", query="tarantula"), {"think": "A tarantula!", "say": "Hi"})
    bobs = ask(guild, "hello" + steps.replace("tara", "\\u0074ara"), user=guild.bob)
    assert "A tarantula!" in why(link_to(guild, bobs))
    guild.forget()
    assert "tarantula" not in why(link_to(guild, bobs))


def test_a_deleted_note_is_not_shown_through_a_tools_result(guild, why):
    ask(guild, "one", call("create_memory", content="The door code is 4711"), channel=guild.other)
    bobs = ask(guild, "two", call("find_memories"), user=guild.bob)
    assert "code is 4711" in why(link_to(guild, bobs))
    [note] = guild.bot.lines("notes/discord", f"{guild.chat.server}.jsonl")
    ask(guild, "three", call("delete_memory", memory_id=note["id"]), channel=guild.other)
    assert "code is 4711" not in why(link_to(guild, bobs))


def test_an_edited_question_has_its_new_text(on_slack, bot, why):
    ada, general = on_slack.user(), on_slack.channel()
    question = on_slack.ask(bot, general, ada, "my password is hunter2")
    on_slack.service.deliver(
        f"{bot.url}/slack", on_slack.service.edit(on_slack.service.history[general][question.ts], "oops")
    )
    bot.idle()
    printed = why(on_slack.link(general, question.ts))
    assert "(edited since): oops" in printed and "hunter2" not in printed


def test_a_purge_takes_or_leaves_a_record_whatever_its_turn_ends_in(guild, why, scrubjay):
    ask(guild, "hello")
    summed_up = ask(guild, "long", {"say": "ok", "prompt_tokens": 99_999}, user=guild.bob)
    speechless = ask(guild, f"and <@{guild.ada}>?", {"say": ""}, user=guild.bob, channel=guild.other)
    assert "Summary made" in why(link_to(guild, summed_up))
    scrubjay("purge", "--user", guild.ada, "--yes", env=guild.bot.env)
    assert re.search(r"\b100,\d{3} tokens in", why(link_to(guild, summed_up)))
    assert "has no turn" in why(link_to(guild, speechless), exits=1)


def test_a_purge_that_has_only_begun_hides_the_words_already(guild, why):
    adas = ask(guild, "a walnut", remember("has a walnut"))
    bobs = ask(guild, f"and <@{guild.ada}>?", user=guild.bob)
    TOMBSTONES.at(guild.bot.store).update(lambda saved: saved.people.update({guild.ada: now()}))
    assert not any("walnut" in why(link_to(guild, each)) for each in (adas, bobs))


def test_a_turn_that_is_given_up_has_a_record(guild, why, monkeypatch):
    monkeypatch.setattr(drain, "MAX_ATTEMPTS", 0)
    assert "Set aside: Its turn failed" in why(link_to(guild, ask(guild, "hello")))


def test_the_asker_is_not_shown_a_document_that_was_removed(here, busy_turn, scrubjay):
    scrubjay("knowledge", "remove", "--all", "--server", here.chat.server, env=here.bot.env)
    assert "Hives" not in here.chat.why(here.bot, busy_turn.answer()[0], here.ada)
