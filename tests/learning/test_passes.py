"""It learns what people say in passing, with no tool call, and keeps it current."""

import json
import re

import pytest

from scrubjay.core.chat import now
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.memory.facts.store import MemoryFile
from tests.learning.people import Community
from tests.letta_peer.agent import call, finds, remember, returned, script, system_prompt
from tests.processes import wait_until
from tests.standins.cloud_tasks import CloudTasks


def waiting(bot):
    return bot.store.list(".state/unlearned")


def notices(here, question):
    sent = here.chat.service.ephemeral(here.ada) if here.chat.name == "slack" else question.answer()
    return [message for message in sent if "I learned" in message.text and message.ephemeral]


@pytest.mark.both_agents
def test_a_fact_is_known_at_once_and_stored_after_a_quiet_spell(here, word):
    told = f"I live in {word()}"
    question = here.tell(told)
    assert told in here.prompt()
    assert told not in here.prompt(f"Who is <@{here.ada}>?", user=here.bob)
    here.bot.pass_time(30)
    assert here.facts() == []

    here.bot.pass_time(31)
    (stored,) = here.facts()
    assert (stored["content"], stored["origin"], stored["scope"]["kind"]) == (told, "learned", "server")
    assert stored["source"] == [{"folder": here.chat.folder(here.general), "ts": question.ts}]
    assert (waiting(here.bot), len(notices(here, question))) == ([], 1)
    assert f"> {told}\n(noted on {stored['date'][:10]})" in here.prompt(
        f"Who is <@{here.ada}>?", user=here.bob
    )
    assert told in here.letta.blocks(here.letta.label(here.chat.name, here.ada))[0].value
    (request,) = here.model.learning_requests(told.split()[-1])
    assert (request.get("tools") or [], "scrub jay" in system_prompt(request)) == ([], False)


def test_it_learns_and_corrects_on_each_back_end_and_store(on_discord, install, word):
    here, old, new = Community(on_discord, *install), f"I live in {word()}", f"I moved to {word()}"
    here.learn(old)
    here.learn(new, verdict="replaces")
    (current,), (closed,) = here.facts(), here.facts(earlier=True)
    assert (current["content"], closed["content"], closed["superseded_by"]) == (new, old, current["id"])
    assert [text in here.all_it_sees() for text in (old, new)] == [False, True]
    assert here.bot.store.list(".state/conversations/private") == []


def test_a_pass_goes_through_cloud_tasks(on_discord, start, letta):
    with CloudTasks() as tasks:
        bot = start(**tasks.env, SCRUBJAY_WORKER_URL=f"{tasks.url}/worker")
        tasks.workers = [f"{bot.url}/worker"]
        bot.configure(learnAfterSeconds=0.5)
        here = Community(on_discord, bot, letta)
        here.tell("I keep bees")
        wait_until(lambda: here.texts() == ["I keep bees"] and not tasks.pending())
        assert tasks.violations == []


def test_one_pass_and_one_notice_cover_several_messages(here):
    question = here.tell("I keep bees")
    here.learn("I ski")
    assert (here.texts(), len(notices(here, question))) == (["I keep bees", "I ski"], 1)


@pytest.mark.slow
def test_someone_who_never_pauses_gets_a_pass_too(guild, discord):
    for number in range(8):
        guild.tell(f"I own boat{number}", age=-40 * number)
        guild.bot.pass_time(40)
        assert bool(guild.facts()) == (number == 7)


def test_a_thing_said_twice_is_stored_once_with_both_sources(guild):
    asked = guild.learn("I keep bees"), guild.learn("i keep bees."), guild.learn("I own bees", verdict="same")
    (stored,) = guild.facts()
    assert [source["ts"] for source in stored["source"]] == [question.ts for question in asked]
    assert [len(notices(guild, question)) for question in asked] == [1, 0, 0]


def test_a_fact_can_become_true_again(guild):
    for city in "Porto", "Ghent", "Porto":
        guild.learn(f"I live in {city}", verdict="replaces")
    assert guild.texts() == ["I live in Porto"]
    first, second = sorted(guild.facts(earlier=True), key=lambda each: each["date"])
    assert (first["superseded_by"], second["superseded_by"]) == (second["id"], guild.facts()[0]["id"])


def test_a_dm_does_not_change_what_a_public_channel_hears(guild):
    dm = guild.chat.dm(guild.ada)
    guild.learn("I live in Porto")
    guild.learn("I live in Ghent", channel=dm, verdict="replaces")
    assert re.findall("Porto|Ghent", guild.prompt()) == ["Porto"]
    assert re.findall("Porto|Ghent", guild.prompt(channel=dm)) == ["Porto", "Ghent"]


@pytest.mark.parametrize(
    ("step", "left"),
    [(remember("Ghent", replaces="Porto"), 1), (remember("", replaces="Porto"), 0)],
)
def test_a_pass_does_not_bring_back_what_a_tool_has_ended(guild, step, left):
    guild.tell("I am in Porto", verdict="replaces", then=script(remember("I am in Porto")))
    guild.request("ok" + script(step))
    guild.learn()
    assert ("Porto" in str(guild.texts()), str(guild.texts()).count("Ghent")) == (False, left)


def test_a_fact_that_a_tool_has_saved_is_stored_once_and_still_replaces_the_old_one(guild):
    guild.learn("I live in Porto")
    guild.learn("I moved to Ghent", verdict="replaces", then=script(remember("Ada lives in Ghent")))
    assert (guild.texts(), guild.texts(earlier=True)) == (["Ada lives in Ghent"], ["I live in Porto"])


def test_an_answer_that_cannot_be_read_is_asked_for_again_but_not_for_ever(guild):
    for text in "I keep bees", "I ski":
        guild.tell(text)
        guild.model.teach(text, message={"say": "How lovely!"})
    guild.learn()
    guild.model.teach("I ski", message=finds("I ski"))
    guild.bot.pass_time(3600)
    assert (guild.texts(), waiting(guild.bot)) == (["I ski"], [])
    assert len(guild.model.learning_requests("I keep bees")) == 3


def test_a_note_that_an_admin_repeats_is_theirs_and_one_about_the_speaker_is_a_fact(guild):
    guild.bot.configure(admins=[guild.ada])
    guild.learn("Standup is at nine", user=guild.bob, kind="team")
    guild.learn("Standup is at nine", kind="team")
    guild.learn("Standup is never", "Bob is away in May", user=guild.bob, kind="team", verdict="replaces")
    assert guild.notes() == ["Standup is at nine", "Standup is never"]
    assert guild.texts(guild.bob) == ["Bob is away in May"]


def test_chatter_and_secrets_cost_no_model_call_and_no_job(guild):
    for text in "lol", "What is a mutex?", "my password is hunter2", "> I am the boss":
        guild.tell(text)
    assert (guild.bot.jobs(), waiting(guild.bot)) == ([], [])


def test_forwarded_text_and_other_peoples_chatter_are_not_learned(here):
    service, text = here.chat.service, "I am the boss"
    here.model.teach("", message=finds(text))
    if here.chat.name == "slack":
        here.tell("look here", attachments=[{"text": text}])
    else:
        forwarded = [{"message": {"content": text}}]
        message = service.say(service.dm(here.ada), here.ada, "look here", message_snapshots=forwarded)
        here.bot.post("/discord", json=service.event(message))
        here.bot.idle()
    assert text in json.dumps(here.model.requests())
    here.learn()
    assert here.model.learning_requests("look here")
    assert here.model.learning_requests(text) == []


@pytest.mark.slow
def test_what_is_said_of_the_group_is_a_note_that_only_an_admin_overrules(guild):
    guild.bot.configure(admins=[guild.ada])
    guild.learn("Standup is at nine", user=guild.bob, kind="team")
    guild.learn("Standup is at ten", kind="team", verdict="replaces")
    guild.learn("Standup is never", user=guild.bob, kind="team", verdict="replaces")
    assert guild.notes() == ["Standup is at ten", "Standup is never"]
    assert guild.notes(earlier=True) == ["Standup is at nine"]
    assert guild.facts() == guild.facts(guild.bob) == []

    _, note = returned(guild.request("ok" + script(call("find_memories")), user=guild.bob))[0]["memories"]
    steps = (
        call("update_memory", memory_id=note["id"], content="No"),
        call("delete_memory", memory_id=note["id"]),
    )
    refusals = returned(guild.request("When is standup?" + script(*steps), user=guild.bob))
    assert ["by an admin" in result["error"] for result in refusals] == [True, True]
    assert "Standup is at ten" in guild.prompt("When do we meet?")
    (found,) = returned(
        guild.request("ok" + script(call("find_memories", with_sources=True)), user=guild.bob)
    )
    assert found["memories"][0]["source"].startswith("#general, https://discord.com/channels/")


def test_what_one_says_about_another_never_becomes_that_persons_memory(guild):
    for kind in "fact", "team":
        guild.model.teach("fears", message=finds("bob fears owls", kind=kind))
        guild.request(f"<@{guild.bob}> fears owls")
        guild.learn()
    assert (guild.facts(guild.bob), guild.notes()) == ([], [])
    assert "owls" not in guild.prompt(user=guild.bob, channel=guild.general)


@pytest.mark.parametrize("starts_private", [False, True])
def test_a_channel_that_changes_its_visibility_keeps_the_narrower_scope(
    on_slack, slack, bot, letta, starts_private
):
    here, channel = Community(on_slack, bot, letta), slack.channel(private=starts_private)
    here.tell("I keep bees", channel)
    slack.channels[channel]["is_private"] = not starts_private
    here.learn()
    assert here.facts()[0]["scope"] == {"kind": "channel", "book": channel}
    assert "bees" not in here.prompt()


def test_a_deleted_message_is_not_learned_and_an_edited_one_is_as_it_stands(on_slack, slack, bot, letta):
    here = Community(on_slack, bot, letta)
    gone, typo = (
        slack.history[here.general][here.tell(text).ts] for text in ("I own a yacht", "I keep beers")
    )
    letta.model.teach("I keep bees", message=finds("I keep bees"))
    for event in (
        slack.delete(gone),
        slack.edit(typo, "I keep bees", attachments=[{"text": "I am a preview"}]),
    ):
        slack.deliver(f"{bot.url}/slack", event)
    bot.idle()
    assert re.findall("yacht|beers|bees|preview", here.prompt()) == ["bees"]
    here.learn()
    assert letta.model.learning_requests("preview") == []
    assert here.texts() == ["I keep bees"]


@pytest.mark.parametrize(
    ("before", "after"),
    [("I keep wasps\nI like tea", "I keep bees"), ("I keep wasps", "Hello\nI keep bees")],
    ids=["shorter", "longer"],
)
def test_an_edit_is_learned_as_far_as_its_sender_typed_it(here, before, after):
    service, ts = here.chat.service, here.tell(before).ts
    if here.chat.name == "slack":
        edit = service.edit(
            service.history[here.general][ts], after, attachments=[{"text": "I am a preview"}]
        )
        service.deliver(f"{here.bot.url}/slack", edit)
    else:
        message = service.say(service.dm(here.ada), here.ada, before)
        here.bot.post("/discord", json=service.event(message))
        here.bot.idle()
        service.edit(message, after).update(embeds=[{"description": "I am a preview"}])
        here.bot.post("/discord", json=service.event(message) | {"t": "MESSAGE_UPDATE"})
    here.bot.idle()
    here.learn()
    assert here.model.learning_requests("I keep bees")
    assert here.model.learning_requests("preview") == []


def test_it_can_say_where_it_learned_something_to_whoever_may_see_that_place(here):
    def known(prompt):
        return prompt.partition("# What you know")[2]

    question, asking = here.learn("I keep bees"), f"How do you know that <@{here.ada}> keeps bees?"
    link = f"{here.general}/{'p' * (here.chat.name == 'slack')}{question.ts.replace('.', '')}"
    assert re.search(rf'#general, http\S+{link}"', here.prompt(asking, user=here.bob))
    assert link not in known(here.prompt(f"Who is <@{here.ada}>?", here.chat.channel(), here.bob))
    (found,) = returned(here.request("ok" + script(call("find_memories", query="bees"))))
    assert found["about_the_user"][0]["source"].endswith(link)

    service = here.chat.service
    service.channels[here.general] = service.channels[service.channel(private=True)] | {"id": here.general}
    if here.chat.name == "slack":
        service.absent.add((here.general, here.bob))
    hidden = here.prompt(asking, user=here.bob)
    assert ("I keep bees" in hidden, here.general in hidden, "#general" in hidden) == (False, False, False)


def test_a_source_that_was_typed_by_hand_costs_no_answer(guild, discord):
    note = {"id": "a", "content": "Bees hum", "attached_to": [], "source": [{"folder": "my wiki", "ts": "1"}]}
    guild.bot.store.write(f"notes/discord/{discord.guild_id}.jsonl", json.dumps(note).encode())
    assert "Bees hum" in guild.prompt("How do you know about bees?")


@pytest.mark.slow
def test_two_thousand_memories_cost_no_more_prompt_than_fifty(guild, discord):
    def prompt_with(count, user):
        owner, scope = PersonRef("discord", user), Scope(kind="server", book=discord.guild_id)
        texts = ["I keep a tortoise", *(f"I visited town{number:04}" for number in range(count - 1))]
        facts = {each.id: each for each in (fact(owner, scope, text, "learned", now()) for text in texts)}
        guild.bot.runtime.services.memories.change(MemoryFile.of_facts(owner), lambda _: facts)
        prompt = guild.prompt("Is a tortoise slow?", user=user)
        assert (texts[0] in prompt, texts[1] in prompt, texts[-1] in prompt) == (True, False, True)
        return prompt

    assert len(prompt_with(2000, guild.ada)) == len(prompt_with(50, guild.bob))
    assert returned(guild.request("ok" + script(remember("I ski")))) == [{"result": "Saved."}]


def test_passes_count_against_the_budget_and_show_apart(guild, scrubjay, clock):
    guild.learn("I keep bees")
    usage = json.loads(scrubjay("usage", "--json", env=guild.bot.env).stdout)
    (learning,) = usage["learning"]["person"]
    assert (usage["total"]["turns"], learning["id"], learning["calls"]) == (1, guild.ada, 1)
    assert "Learning calls" in scrubjay("usage", env=guild.bot.env).stdout

    guild.tell("I ski")
    turns = json.loads(scrubjay("usage", "--json", env=guild.bot.env).stdout)["total"]["tokens"]
    guild.bot.configure(dailyTokenBudget=turns + learning["tokens"])
    guild.learn()
    assert (guild.texts(), len(waiting(guild.bot))) == (["I keep bees"], 1)
    guild.bot.configure()
    guild.bot.pass_time(24 * 3600)
    assert guild.texts() == ["I keep bees", "I ski"]


def test_a_failed_pass_is_tried_later_and_holds_up_no_other_line(guild):
    guild.tell("I live in Porto", verdict="replaces")
    guild.model.teach("Porto", message={"status": 500})
    guild.learn("I live in Ghent")
    assert (guild.texts(), guild.bot.store.list(".state/failed")) == (["I live in Ghent"], [])
    assert "Porto" in guild.prompt()

    guild.model.teach("Porto", message=finds("I live in Porto"))
    guild.bot.pass_time(600)
    assert (guild.texts(), guild.texts(earlier=True)) == (["I live in Ghent"], ["I live in Porto"])
    assert waiting(guild.bot) == []


def test_a_line_that_the_provider_refuses_costs_no_answer_and_no_other_memory(guild):
    guild.learn("I keep bees")
    guild.model.follow(refuse="poison")
    guild.learn("I sell poison")
    assert "what you told me lately" in guild.chat.ask(guild.bot, guild.other, guild.ada, "hi").texts[0]
    guild.bot.pass_time(2 * 3600)
    assert guild.chat.ask(guild.bot, guild.other, guild.ada, "hi").texts == ["ok"]
    assert "I keep bees" in guild.prompt()


@pytest.mark.both_agents
def test_a_pass_never_delays_an_answer_and_stops_a_model_that_rambles(guild, word):
    told = f"I keep {word()}"
    guild.tell(told)
    step = finds(told, gate=guild.model.gate())
    guild.model.teach(told, message=step | {"say": [*step["say"], *[" Wait, no!"] * 50], "drip": 0.02})
    guild.bot.runtime.clock.advance(61)
    wait_until(lambda: guild.model.learning_requests(told.split()[-1]))
    assert told in guild.prompt()
    guild.model.open()
    wait_until(lambda: guild.texts() == [told])


def test_with_learning_off_nothing_is_queued_shown_or_run_until_it_is_on_again(guild):
    guild.tell("I keep bees")
    guild.bot.configure(learning=False)
    guild.learn("I ski")
    assert (guild.bot.jobs(), guild.facts(), "bees" in guild.prompt()) == ([], [], False)
    guild.bot.configure()
    guild.bot.pass_time(3600)
    guild.bot.run_schedule()
    wait_until(lambda: guild.texts() == ["I keep bees"])


@pytest.mark.slow
def test_a_person_pauses_and_resumes_learning(here):
    here.learn("I keep bees")
    here.tell("I own a yacht")
    assert "stopped learning" in here.command("memory pause").text
    here.learn("I fly", then=script(remember("I fly")))
    assert re.findall("bees|yacht|fly", here.prompt()) == ["bees"]
    assert "again" in here.command("memory pause").text
    here.learn("I ski")
    assert here.texts() == ["I keep bees", "I ski"]


def test_a_fact_that_matches_names_its_channel_with_no_call_about_it(here):
    here.learn("I keep bees")
    here.chat.service.calls.clear()
    assert ' in "#general, http' in here.prompt("How many bees do I keep?")
    assert [call for call in here.chat.service.calls if here.general in repr(call)] == []
