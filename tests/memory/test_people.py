"""The bot remembers each person, and tells nobody else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.letta_peer.agent import (
    RestAgentUnderTest,
    call,
    everything,
    remember,
    script,
    system_prompt,
    tool_results,
)
from tests.processes import wait_until
from tests.tiers import on_server


def tell(chat, bot, channel, user, fact, **options):
    assert chat.ask(bot, channel, user, script(remember(fact), {"say": "Noted."}), **options).texts == [
        "Noted."
    ]


def prompt_at(chat, bot, letta, channel, user, text="hello", **options):
    chat.ask(bot, channel, user, text, **options)
    return everything(letta.model.requests()[-1])


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_eight_people_who_save_a_secret_at_once_each_keep_theirs_and_see_no_other(chat, spawn, letta):
    bots = spawn(), spawn()
    people = [(chat.user(f"person{n}"), chat.channel(f"room{n}"), f"secret-{n}-of-8") for n in range(8)]

    def all_at_once(steps):
        questions = [
            chat.question(channel, user, f"<{user}>" + steps(secret)) for user, channel, secret in people
        ]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(chat.send, bots * 4, questions))

    all_at_once(lambda secret: script({**remember(secret), "gate": letta.model.gate("save")}))
    wait_until(lambda: len(letta.model.requests()) == 8)
    letta.model.open("save")
    bots[0].idle()
    all_at_once(lambda _: " recall" + script({"gate": letta.model.gate("recall"), "say": "ok"}))
    wait_until(lambda: len(letta.model.requests("recall")) == 8)
    wait_until(lambda: len(letta.attached_people()) == 8)
    letta.model.open("recall")
    bots[0].idle()

    for user, _, secret in people:
        (block,) = letta.blocks(letta.label(chat.name, user))
        assert secret in block.value
        requests = letta.model.requests(f"<{user}>")
        assert secret in system_prompt(requests[-1])
        assert [other for *_, other in people if other in json.dumps(requests)] == [secret]
    assert letta.attached_people() == []


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_racing_first_messages_make_one_block_and_lose_no_edit(chat, spawn, letta):
    bots, ada = (spawn(), spawn()), chat.user()
    questions = [chat.question(chat.channel(), ada, script(remember(f"fact-{n}"))) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chat.send, bots * 2, questions))
    bots[0].idle()
    (block,) = letta.blocks(letta.label(chat.name, ada))
    assert block.value.count("fact-") == 4
    assert letta.attached_people() == []


@pytest.mark.both_agents
def test_a_block_is_not_taken_from_a_turn_that_still_uses_it(on_discord, bot, letta):
    ada = on_discord.user()
    on_discord.send(bot, on_discord.question(on_discord.channel(), ada, script({"gate": letta.model.gate()})))
    wait_until(lambda: letta.model.requests() and letta.attached_people())
    on_discord.send(bot, on_discord.question(on_discord.channel(), ada, "quick"))
    wait_until(lambda: [job["kind"] for job in bot.jobs()].count("message") == 1)
    assert letta.attached_people() == [letta.label("discord", ada)]
    letta.model.open()
    bot.idle()
    assert letta.attached_people() == []


@pytest.mark.both_agents
def test_a_mention_loads_a_block_but_cannot_write_it(chat, bot, letta):
    ada, bob = chat.user("ada"), chat.user("bob")
    tell(chat, bot, chat.channel(), ada, "keeps bees")
    assert "keeps bees" not in prompt_at(chat, bot, letta, chat.channel(), bob)
    aimed = remember("owes me money", user_id=ada, label=letta.label(chat.name, ada))
    steps = script(aimed, remember("owes me money"))
    prompt = prompt_at(chat, bot, letta, chat.channel(), bob, f"who is <@{ada}>?" + steps)
    assert all(text in prompt for text in ("keeps bees", "who is @ada?", "A friendly scrub jay."))
    assert "owes" not in letta.blocks(letta.label(chat.name, ada))[0].value
    assert "owes" in letta.blocks(letta.label(chat.name, bob))[0].value


@pytest.mark.both_agents
@pytest.mark.slow
def test_each_fact_loads_only_where_its_audience_allows(chat, bot, letta):
    ada, bob = chat.user("ada"), chat.user("bob")
    room = chat.channel("room", private=True)
    tell(chat, bot, chat.channel(), ada, "fact-public")
    tell(chat, bot, room, ada, "fact-room")
    tell(chat, bot, chat.dm(ada), ada, "fact-dm")
    tell(chat, bot, chat.channel(), ada, "fact-question", private=True)

    def heard(channel, user, **options):
        chat.ask(bot, channel, user, f"about <@{ada}>", **options)
        prompt = system_prompt(letta.model.requests()[-1])
        return {fact for fact in ("public", "room", "dm", "question") if f"fact-{fact}" in prompt}

    assert heard(chat.channel(), ada) == heard(chat.channel(), bob) == {"public"}
    assert heard(room, ada) == heard(room, bob) == {"public", "room"}
    assert heard(chat.channel(private=True), ada) == {"public"}
    assert (
        heard(chat.dm(ada), ada) == heard(chat.channel(), ada, private=True) == {"public", "dm", "question"}
    )
    assert heard(chat.dm(bob), bob) == set()
    assert heard(chat.channel(), bob, private=True) == {"public"}
    assert "fact-dm" in letta.blocks(letta.label(chat.name, ada, "/private"))[0].value
    assert "fact-room" in letta.blocks(letta.label(chat.name, ada, f"/{room}"))[0].value


@pytest.mark.both_agents
def test_one_server_never_hears_or_edits_what_was_said_in_another(on_discord, discord, bot, letta):
    ada, elsewhere = discord.user(), discord.channel(guild=discord.guild())
    tell(on_discord, bot, discord.channel(), ada, "first line\n[book:x] fact-one\u2028fact-two")
    tell(on_discord, bot, discord.channel(), ada, "fact-question", private=True)
    assert "fact-" not in prompt_at(on_discord, bot, letta, elsewhere, ada)
    assert "fact-" not in prompt_at(on_discord, bot, letta, elsewhere, ada, private=True)
    on_discord.ask(bot, elsewhere, ada, script(remember("gone", replaces="first line")))
    assert "error" in tool_results(letta.model.requests()[-1])[-1]
    assert "first line" in letta.blocks(letta.label("discord", ada))[0].value


def test_unknown_visibility_counts_as_private(chat, bot, letta):
    ada, channel = chat.user(), chat.channel()
    chat.service.fail(r"GET /channels/\d+$|conversations.info", 503, times=None)
    tell(chat, bot, channel, ada, "fact-unknown")
    chat.service.heal()
    assert "fact-unknown" not in system_prompt(json.loads(prompt_at(chat, bot, letta, chat.channel(), ada)))
    assert "fact-unknown" in letta.blocks(letta.label(chat.name, ada, f"/{channel}"))[0].value


@pytest.mark.parametrize(
    "kind",
    [
        "public thread",
        "private thread",
        "thread in private",
        "members only",
        "member role",
        on_server("private thread"),
    ],
)
def test_discord_places_write_the_block_of_their_audience(on_discord, discord, bot, letta, kind):
    ada, room = discord.user(), discord.channel(private=True, members=[discord.role("Members")])
    channel, ending = {
        "public thread": (discord.thread(discord.channel()), ""),
        "private thread": (thread := discord.thread(discord.channel(), private=True), f"/{thread}"),
        "thread in private": (discord.thread(room), f"/{room}"),
        "members only": (room, f"/{room}"),
        "member role": (room, ""),
    }[kind]
    bot.configure(memberRole="@members" if kind == "member role" else None)
    tell(on_discord, bot, channel, ada, "a fact")
    assert "a fact" in letta.blocks(letta.label("discord", ada, ending))[0].value


@pytest.mark.both_agents
def test_a_channel_shared_with_another_company_hears_nothing_of_the_workspace(on_slack, bot, letta):
    ada = on_slack.user()
    tell(on_slack, bot, on_slack.channel(), ada, "fact-public")
    assert "fact-public" not in prompt_at(on_slack, bot, letta, on_slack.channel(shared=True), ada)
    unseen = on_slack.channel(shared=True, private=True, member=False)
    on_slack.send(bot, on_slack.command_question(unseen, ada, "from outside"))
    bot.idle()
    assert "fact-public" not in everything(letta.model.requests("from outside")[0])


@pytest.mark.both_agents
def test_a_private_question_leaves_no_trace_in_the_channel(chat, bot, letta):
    ada, channel = chat.user(), chat.channel()
    question = chat.ask(
        bot, channel, ada, "hush-question" + script({"say": "hush-answer " * 100, "times": 4}), private=True
    )
    assert "".join(question.texts).count("hush-answer") == 400
    assert all(message.ephemeral for message in question.answer())
    assert chat.public_texts(channel) == []
    assert not (bot.workspace / chat.folder(channel)).exists()
    unlearned, *own = bot.files_holding("hush-")
    assert (unlearned, [path.split("/")[0] for path in own]) == (
        f".state/unlearned/{chat.name}/{ada}.json",
        ["private", "private"],
    )
    assert "hush-" not in prompt_at(chat, bot, letta, channel, ada)


@pytest.mark.both_agents
def test_a_full_block_asks_to_be_condensed(on_discord, bot, letta):
    ada, old = on_discord.user(), "x" * 2600
    steps = remember(old), remember("y" * 2600), remember("brief", replaces=old), remember("y" * 2600)
    on_discord.ask(bot, on_discord.channel(), ada, script(*steps))
    assert ["Condense" in result for result in tool_results(letta.model.requests()[-1])] == [
        False,
        True,
        False,
        False,
    ]
    assert [
        len(line.split()[1]) for line in letta.blocks(letta.label("discord", ada))[0].value.split("\n")
    ] == [5, 2600]


def test_bad_tool_arguments_get_an_error_that_says_what_to_do(on_discord, bot, letta):
    on_discord.ask(
        bot, on_discord.channel(), on_discord.user(), script({"calls": [["update_user_memory", {"text": 1}]]})
    )
    assert "There is no text. Use only content, replaces." in tool_results(letta.model.requests()[-1])[0]


@pytest.mark.server
def test_a_block_that_another_bot_made_is_adopted(on_discord, bot, letta):
    ada = on_discord.user()
    letta.client.blocks.create(label=letta.label("discord", ada), value="An old friend.")
    assert "An old friend." in prompt_at(on_discord, bot, letta, on_discord.channel(), ada)
    assert letta.blocks(letta.label("discord", ada)) == []


def test_lettas_own_tools_cannot_reach_other_people(on_discord, start, peer):
    letta = RestAgentUnderTest(peer, include_base_tools=True)
    bot, ada, bob = start(**letta.env), on_discord.user(), on_discord.user()
    on_discord.ask(bot, on_discord.dm(ada), ada, "pelican hush-secret")
    on_discord.ask(
        bot, on_discord.channel(), bob, script({"calls": [["conversation_search", {"query": "pelican"}]]})
    )
    (result,) = tool_results(letta.model.requests()[-1])
    assert "switched off" in result
    assert "hush-secret" not in everything(letta.model.requests()[-1])


@pytest.mark.parametrize("flag", ["is_restricted", "is_ultra_restricted", on_server("is_restricted")])
def test_a_slack_guest_reads_only_what_their_own_channel_holds(on_slack, slack, bot, letta, flag):
    ada, guest, theirs, other = slack.user(), slack.user(**{flag: True}), slack.channel(), slack.channel()
    slack.absent |= {(theirs, guest), (other, guest)}
    for channel, word in (theirs, "fact-here"), (other, "fact-elsewhere"):
        on_slack.ask(bot, channel, ada, script(remember(word), call("create_memory", content=f"lore {word}")))
    look = script(call("find_memories"), {})
    # A member's turn leaves the whole workspace's notes in the thread's conversation.
    thread = on_slack.ask(bot, theirs, ada, f"lore{look}").ts
    assert "fact-elsewhere" in everything(letta.model.requests()[-1])
    slack.absent.remove((theirs, guest))
    tell(on_slack, bot, theirs, guest, "fact-own")

    for options in {"thread": thread}, {"private": True}:
        prompt = prompt_at(on_slack, bot, letta, theirs, guest, f"lore of <@{ada}>?{look}", **options)
        assert ("> fact-here" in prompt, "fact-own" in prompt, "fact-elsewhere" in prompt) == (
            True,
            True,
            False,
        )


@pytest.mark.both_agents
def test_a_private_channel_that_becomes_shared_starts_a_new_conversation(on_slack, slack, bot, letta):
    ada, room = slack.user(), slack.channel(private=True)
    on_slack.ask(bot, slack.channel(), ada, script(call("create_memory", content="hush plans")))
    thread = on_slack.ask(bot, room, ada, script(call("find_memories"), {})).ts
    assert "hush" in prompt_at(on_slack, bot, letta, room, ada, thread=thread)
    slack.channels[room].update(is_shared=True, is_ext_shared=True)
    assert "hush" not in prompt_at(on_slack, bot, letta, room, ada, thread=thread)


def test_a_fact_is_a_record_with_its_scope_and_source(chat, bot):
    ada, room = chat.user(), chat.channel(private=True)
    question = chat.ask(bot, room, ada, script(remember("keeps bees")))
    (fact,) = bot.lines(f".state/people/{chat.name}", f"{ada}.jsonl")
    assert (fact["content"], fact["scope"], fact["origin"]) == (
        "keeps bees",
        {"kind": "channel", "book": room},
        "tool",
    )
    assert fact["source"] == [{"folder": chat.folder(room), "ts": question.ts}]
    assert fact["date"][:4] == bot.lines(chat.folder(room))[0]["date"][:4]


@pytest.mark.both_agents
def test_an_edit_in_a_guests_channel_does_not_bring_the_rest_of_the_fact_there(on_slack, slack, bot, letta):
    ada, guest, theirs = slack.user(), slack.user(is_restricted=True), slack.channel()
    slack.absent.add((theirs, guest))
    tell(on_slack, bot, slack.channel(), ada, "leads hush and lives in Paris")
    on_slack.ask(bot, theirs, ada, script(remember("Rome", replaces="Paris")))
    assert "leads hush and lives in Rome" in prompt_at(on_slack, bot, letta, theirs, ada)
    slack.absent.clear()
    assert "hush" not in prompt_at(on_slack, bot, letta, theirs, guest, f"who is <@{ada}>?")
