"""A forgotten fact reaches the model by no route."""

import re

import pytest

from tests.learning.people import Community
from tests.letta_peer.agent import call, remember, script
from tests.processes import wait_until


def saying(text, **step):
    return script({"say": text, **step})


def spelled(text):
    """A script whose answer has the text, while the message that carries the script does not."""
    return script({"say": list(text)})


def look_up(query):
    return "ok" + script(call("search_history", query=query, limit=50), call("find_memories"))


@pytest.mark.slow
def test_no_route_is_left(chat, install, word):
    here, old, pet, waits = Community(chat, *install), word(), word(), word()
    dm = chat.dm(here.ada)
    # On Slack, a conversation is a thread.
    thread = {"thread": here.tell("hello").ts} if chat.name == "slack" else {}
    here.request("We need acorns", here.general, here.bob, **thread)
    here.learn(f"My dog is {old}", **thread)
    here.learn(f"My dog is {pet}", verdict="replaces", **thread)
    here.request("What is it?" + spelled(f"It is {pet}"), here.general, here.bob, **thread)
    here.request("In French?" + spelled("chien-paraphrase"), dm)
    here.request(look_up("dog"), here.general, private=True)
    here.tell(f"My cat is {waits}", dm)

    def routes():
        requests = [
            here.all_it_sees(look_up("dog paraphrase"), here.general, here.bob, **thread),
            here.all_it_sees(look_up("cat paraphrase"), dm),
            here.all_it_sees(look_up("dog"), here.general, private=True),
        ]
        return [sorted(set(re.findall(f"{old}|{pet}|{waits}|chien-|acorns", each))) for each in requests]

    assert [set(seen) >= {pet} for seen in routes()] == [True] * 3
    assert f"still on {chat.name.capitalize()}" in here.forget()
    here.learn()
    assert [set(seen) - {"acorns"} for seen in routes()] == [set()] * 3
    assert "acorns" in routes()[0]
    assert [path for path in here.bot.files_holding(pet) if re.match(r"\.state/(?!index)|notes", path)] == []
    assert here.facts() == here.facts(earlier=True) == []


def test_a_summary_is_not_given_again(guild):
    guild.learn("I keep bees")
    guild.request("ok" + saying("ok", prompt_tokens=70_000), guild.general)
    assert "SCRIPTED SUMMARY" in guild.all_it_sees(channel=guild.general)
    guild.forget()
    assert not re.search("SCRIPTED SUMMARY|bees", guild.all_it_sees(channel=guild.general))


def test_a_reply_to_the_source_and_a_line_that_repeats_it_do_not_bring_it_back(guild, discord, scrubjay):
    def post(user, text, **fields):
        message = discord.say(guild.general, user, text, **fields)
        guild.bot.post("/discord", json=discord.event(message))
        guild.bot.idle()
        return message

    post(guild.ada, "as you know I keep bees")
    source = post(guild.ada, f"<@{discord.bot_id}> remember this" + script(remember("I keep bees")))
    guild.forget()
    post(guild.bob, f"<@{discord.bot_id}> {look_up('keep')}", reply_to=source)
    assert "bees" not in str(guild.model.requests()[-1])
    found = scrubjay("search", guild.chat.folder(guild.general), "bees", env=guild.bot.env)
    assert found.stdout == "Nothing matches.\n"


def test_an_answer_that_is_being_written_meanwhile_is_withheld_too(guild):
    guild.learn("I keep bees")
    step = script({"say": list("You keep bees"), "gate": guild.model.gate()})
    warning = guild.command("memory forget")
    guild.chat.send(guild.bot, guild.chat.question(guild.other, guild.ada, "Well?" + step))
    wait_until(lambda: guild.model.requests("Well?"))
    guild.chat.click(guild.bot, warning, guild.ada)
    wait_until(lambda: not guild.facts())
    guild.model.open()
    guild.bot.idle()
    assert "bees" not in guild.all_it_sees(look_up("keep"), user=guild.bob)


def test_a_turn_that_saves_the_fact_meanwhile_does_not_keep_it(guild):
    warning, step = guild.command("memory forget"), {**remember("I keep bees"), "gate": guild.model.gate()}
    guild.chat.send(guild.bot, guild.chat.question(guild.other, guild.ada, "I keep bees.\n" + script(step)))
    wait_until(lambda: guild.model.requests("I keep bees") and guild.bot.store.list(".state/unlearned"))
    guild.chat.click(guild.bot, warning, guild.ada)
    wait_until(lambda: not guild.bot.store.list(".state/unlearned"))
    guild.model.open()
    guild.bot.idle()
    assert (guild.facts(), "bees" in guild.all_it_sees()) == ([], False)


def test_a_thread_that_was_opened_on_the_source_does_not_show_it(guild, discord):
    source = discord.say(guild.general, guild.ada, f"<@{discord.bot_id}> I keep bees")
    guild.bot.post("/discord", json=discord.event(source))
    guild.bot.idle()
    asking = {"channel": discord.thread(guild.general, start=source), "user": guild.bob}
    assert "bees" in guild.all_it_sees(**asking)
    guild.forget()
    assert "bees" not in guild.all_it_sees(look_up("keep"), **asking)


def test_a_fact_that_the_agent_is_asked_to_forget_is_forgotten_as_by_command(guild):
    guild.learn("I keep bees", "I ski")
    guild.request("Forget that I keep bees" + script(remember("", replaces="I keep bees")))
    assert (guild.texts(), guild.texts(earlier=True)) == (["I ski"], [])
    assert "bees" not in guild.all_it_sees(look_up("keep"), guild.general) + guild.all_it_sees()


def test_other_peoples_messages_and_the_answers_to_them_stay(guild):
    guild.learn("Standup is at nine", user=guild.bob, kind="team")
    guild.learn("Standup is at ten", kind="team", verdict="replaces")
    guild.learn("I like tea")
    guild.request("Which port?" + spelled("Something like 8443"), guild.general, guild.chat.user())
    guild.request("Which drink?" + spelled("Ada would like tea"), guild.general, guild.chat.user())
    guild.forget()
    seen = guild.all_it_sees(channel=guild.general, user=guild.bob)
    assert (sorted({*re.findall("at nine|at ten|like tea|like 8443", seen)}), guild.notes()) == (
        ["at nine", "like 8443"],
        ["Standup is at nine"],
    )


@pytest.mark.slow
def test_forgetting_about_something_asks_and_erases_only_that(here):
    here.learn("I live in Porto")
    here.learn("I live in Ghent", verdict="replaces")
    here.learn("I keep bees", "My bees are Carniolan")
    here.learn("I keep bees too", user=here.bob, channel=here.other)
    assert "no memory" in here.command("memory forget", about="yachts").text

    here.tell("The bees stung me")
    offer = here.command("memory forget", about="my Bee")
    assert re.findall("keep|Carniolan|stung|Ghent", offer.text) == ["Carniolan", "keep", "stung"]
    here.learn()
    assert len(here.texts()) == 4
    assert (
        "gone already"
        in here.chat.press(here.bot, here.command("memory show", user=here.bob), here.ada)[-1].text
    )
    here.press(offer)
    assert (here.texts(), here.texts(here.bob)) == (["I live in Ghent"], ["I keep bees too"])
    seen = here.all_it_sees(look_up("bee"), here.general)
    assert not re.search("bees(?! too)|Carniolan", seen)
    assert "keep bees too" in here.all_it_sees(look_up("bee"), user=here.bob)

    here.press(here.command("memory forget", about="porto"))
    assert (here.texts(), here.texts(earlier=True)) == (["I live in Ghent"], [])


def test_on_slack_the_message_that_gives_the_command_is_withheld(on_slack, slack, bot, letta):
    here = Community(on_slack, bot, letta)
    here.learn("I keep bees")
    on_slack.ask(bot, here.other, here.ada, "memory forget about:bees")
    here.press(slack.ephemeral(here.ada)[-1])
    assert "bees" not in here.all_it_sees()


def test_show_gives_dates_and_sources_in_pages_and_deletes_one(here):
    guild_fact = here.learn("I keep bees")
    here.request("ok" + script(*(remember(f"I visited town{number}.") for number in range(11))))
    here.learn()
    first = here.command("memory show")
    assert (first.text.count("town"), "Page 1 of 2" in first.text) == (10, True)
    second = here.press(first, "Next page")
    assert second.text == here.command("memory show", page=2).text
    ts = guild_fact.ts.replace(".", "")
    assert re.search(rf"12\. I keep bees · {here.facts()[0]['date'][:10]}, #general, \S+{ts}", second.text)
    assert "Done" in here.press(second, "Forget 12").text
    assert len(here.texts()) == str(here.texts()).count("town") == 11


@pytest.mark.parametrize("format_1", [False, True])
def test_a_dm_covers_the_notes_about_a_person_in_every_server(guild, discord, format_1):
    about = [{"type": "user", "id": guild.ada}]
    places = {
        "first": guild.general,
        "second": discord.channel(guild=discord.guild()),
        "hidden": discord.thread(discord.channel(private=True)),
        "whispered": discord.dm(guild.bob),
    }
    for name, place in places.items():
        note = call("create_memory", content=f"note-{name}", attached_to=about)
        guild.request("ok" + script(note), place, guild.bob)
    for path in guild.bot.store.list("notes") * format_1:
        guild.bot.store.write(path, re.sub(rb'"scope":\{.*?\},', b"", guild.bot.store.read(path).data))
    dm = discord.dm(guild.ada)
    assert re.findall(r"note-(\w+)", guild.command("memory show").text) == ["first"]
    assert sorted(re.findall(r"note-(\w+)", guild.command("memory show", dm).text)) == ["first", "second"]
    guild.forget(dm)
    assert sorted(guild.notes()) == ["note-hidden", "note-whispered"]


def test_private_hides_the_notes_about_a_person_from_everyone_else(guild):
    note = call(
        "create_memory", content="ada leads the quiz", attached_to=[{"type": "user", "id": guild.ada}]
    )
    guild.bot.configure(learning=False)
    guild.request("ok" + script(note).replace("leads", "\\u006ceads"), guild.general, guild.bob)
    guild.command("memory private")
    asking = "Who runs the quiz?" + script(call("find_memories"))
    assert "ada leads" not in guild.all_it_sees(asking, user=guild.bob)
    assert "ada leads" in guild.prompt(asking)
