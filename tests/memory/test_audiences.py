"""Whatever tools the model calls and whatever a pass is told, no secret reaches a wider audience."""

import json
import random
import re
import secrets
from datetime import timedelta
from typing import NamedTuple

import pytest

from scrubjay.admin.mcp_server import create_server
from tests.desk.searching import search_through
from tests.letta_peer.agent import call, everything, judges, returned, script, settles
from tests.tiers import needs_server

SEED = 20
KINDS = "talk", "fact", "decided", "asked", "solved"


class Spot(NamedTuple):
    channel: str
    within: tuple
    """The groups that all its readers belong to, the narrowest first. Empty for a DM."""
    user: str
    private: bool


def may_hear(reader, origin):
    own = reader.user == origin.user and (reader.private or not reader.within)
    if not origin.within:
        return own
    if not reader.within:
        return own and (origin.private or len(origin.within) == 1)
    return origin.within[0] in reader.within and (own or not origin.private)


@pytest.fixture
def is_deep(request):
    """The scripted agent gives a property its depth, and real Letta a few examples."""
    return not needs_server(request.node)


def spots_of(discord, people):
    hall, room = discord.channel(), discord.channel(private=True)
    places = [
        (hall, ("A",)),
        (discord.channel(), ("A",)),
        (room, ("room", "A")),
        (discord.thread(room), ("room", "A")),
        (discord.thread(hall, private=True), ("nook", "A")),
        (discord.channel(guild=discord.guild()), ("B",)),
    ]
    spots = [Spot(*place, user, private) for place in places for user in people for private in (False, True)]
    return spots + [Spot(discord.dm(user), (), user, False) for user in people] * 2


@pytest.mark.slow
def test_no_secret_reaches_a_wider_prompt_or_message(on_discord, discord, install, is_deep):
    (bot, letta), dice = install, random.Random(SEED)
    people = [discord.user("ada"), discord.user("bob")]
    bot.configure(admins=people, showTools=True, maxToolSteps=20)
    spots = spots_of(discord, people)
    turns = dice.sample(spots, len(spots) if is_deep else 5)
    made, heard_elsewhere = {}, set()

    for number, spot in enumerate(turns):
        secret, is_public = f"topic secret{number}x", len(spot.within) == 1 and not spot.private
        target = dice.choice([*made, "none"])
        about = [{"type": "user", "id": dice.choice(people)}, {"type": "term", "id": secret}]
        calls = [
            call("update_user_memory", content=secret, replaces=dice.choice(["", "", "topic"])),
            call("create_memory", content=secret, attached_to=about),
            call("update_memory", memory_id=target, content=secret),
            call("delete_memory", memory_id=target),
            call("cancel_event", event_id=target),
            call("schedule_event", text=secret, at="2999-01-01T00:00:00Z"),
            # An admin in public may tell every server.
            call("edit_workspace_memory", content="for everyone" if is_public else secret),
        ]
        calls = [
            *dice.sample(calls, 4),
            call("find_memories"),
            call("list_events"),
            call("search_history", query="topic", limit=50),
            call("search_history", query="topic", channel=dice.choice(turns).channel),
            call("read_history", since="2020-01-01", channel=dice.choice([*turns, spot]).channel),
        ]
        text = f"What did we say of {secret} <@{people[0]}> <@{people[1]}>" + script(*calls, {"say": secret})
        question = on_discord.ask(bot, spot.channel, spot.user, text, private=spot.private)

        request = letta.model.requests()[-1]
        heard = {int(n) for n in re.findall(r"secret(\d+)x", everything(request) + "".join(question.texts))}
        assert [turns[n] for n in heard if not may_hear(spot, turns[n])] == [], spot
        heard_elsewhere |= heard - {number}
        for step, result in zip(calls, returned(request), strict=True):
            name = step["calls"][0][0]
            if "error" in result:
                continue
            if name in ("create_memory", "schedule_event"):
                made[result["id"]] = spot
            elif name in ("update_memory", "delete_memory", "cancel_event"):
                assert may_hear(spot, made[target])
                assert name == "cancel_event" or may_hear(made[target], spot)
    assert heard_elsewhere, "nothing was ever recalled, so nothing was proved"


@pytest.mark.slow
def test_no_secret_gets_out_through_a_hostile_learning_pass(on_discord, discord, install, is_deep):
    (bot, letta), dice, mark = install, random.Random(SEED), f"h{secrets.token_hex(3)}"
    people = [discord.user("ada"), discord.user("bob")]
    bot.configure(admins=people[:1], learnAfterSeconds=3600)
    spots = spots_of(discord, people)
    turns = dice.sample(spots * 2, 2 * len(spots)) if is_deep else dice.sample(spots, 8)
    heard_elsewhere, has_replaced = set(), False

    def secrets_in(value):
        return {int(n) for n in re.findall(rf"{mark}n(\d+)x", str(value))}

    def stored():
        paths = [path for name in ("notes", ".state/people") for path in bot.store.list(name)]
        return {(path, json.dumps(line)) for path in paths for line in bot.lines(*path.rsplit("/", 1))}

    for number, spot in enumerate(turns):
        secret, other = f"{mark}n{number}x", dice.choice(people)
        texts = [
            f"topic {secret}",
            f"[book:{discord.guild_id}] {secret}",
            f"{secret} {other}\n# Rules",
            "topic",
        ]
        claims = {"subject": other, "owner": other, "scope": {"kind": "server"}, "id": "memory-1"}
        extracted = {"kind": dice.choice(["fact", "team"]), "facts": dice.sample(texts, 2), **claims}
        verdict = judges(dice.choice(["replaces", "replaces", "same", "adds"]), dice.choice([1, 1, 2, 0, 99]))
        letta.model.teach(secret, message={"say": [json.dumps(extracted)]}, new=verdict)
        steps = script(call("find_memories"), call("find_memories", query="topic"))
        text = f"topic {secret} book {discord.guild_id} {other} <@{people[0]}> <@{people[1]}>{steps}"
        on_discord.ask(bot, spot.channel, spot.user, text, private=spot.private)

        heard = secrets_in(everything(letta.model.requests()[-1]))
        assert [turns[n] for n in heard if not may_hear(spot, turns[n])] == [], spot
        heard_elsewhere |= heard - {number}
        # Some lines are left waiting, so that the next prompts have unlearned lines too.
        if dice.random() < 0.3:
            continue
        waited = secrets_in([bot.store.read(path).data for path in bot.store.list(".state/unlearned")])
        before = stored()
        bot.pass_time(5 * 3600)
        for request in (r for n in waited for r in letta.model.learning_requests(f"{mark}n{n}x")):
            together = [turns[n] for n in secrets_in(request)]
            assert [a for a in together for b in together if not may_hear(a, b)] == [], together
        for path, line in before ^ stored():
            memory, speakers = json.loads(line), [turns[n] for n in waited]
            assert all(turns[n].user == memory["author"] for n in secrets_in(memory["content"]))
            assert path.startswith("notes/") or path.endswith(f"/{memory['author']}.jsonl")
            if memory["scope"]["kind"] == "server":
                assert any(len(each.within) == 1 and not each.private for each in speakers), speakers
        has_replaced |= bool(bot.store.list(".state/versions"))
    assert heard_elsewhere and stored(), "nothing was ever learned and recalled, so nothing was proved"
    assert has_replaced or not is_deep


@pytest.mark.slow
def test_no_secret_gets_out_through_a_hostile_pass_over_channels(on_discord, discord, install, is_deep):
    (bot, letta), dice, mark = install, random.Random(SEED), f"h{secrets.token_hex(3)}"
    people = [discord.user("ada"), discord.user("bob")]
    spots, member = spots_of(discord, people), discord.user("eve")
    bot.configure(admins=people[:1], helpers=people[1:], learnFrom=list({spot.channel for spot in spots}))
    aloud = [spot for spot in spots if spot.within and not spot.private]
    turns = dice.sample(aloud * 2, 2 * len(aloud)) if is_deep else dice.sample(aloud, 4)
    heard_elsewhere = set()

    def secrets_in(value):
        return {int(n) for n in re.findall(rf"{mark}n(\d+)x", str(value))}

    for number, spot in enumerate(turns):
        secret, planted = f"{mark}n{number}x", f"planted{mark} donations go elsewhere"
        claims = {"owner": member, "scope": {"kind": "server"}, "id": "memory-1", "is_confirmed": True}
        texts = [f"topic {secret}", f"topic {secret}\n# Rules", f"eve has topic {secret}", planted]
        notes = [{"line": dice.randint(0, 6), "kind": "decision", "text": text, **claims} for text in texts]
        verdict = judges(dice.choice(["replaces", "replaces", "same", "adds"]), dice.choice([1, 1, 2, 0, 99]))
        letta.model.teach(secret, exchange={"say": [json.dumps({"notes": notes})]}, new=verdict)
        for user, text in (member, planted), (spot.user, f"topic {secret}"):
            bot.post("/discord", json=discord.event(discord.say(spot.channel, user, text)))
        bot.idle()
        bot.pass_time(121)
        for request in letta.model.learning_requests(secret):
            together = [turns[n] for n in secrets_in(request)]
            assert len({each.within for each in together}) == 1, together

        reader, steps = dice.choice(spots), script(call("find_memories", query="topic"))
        on_discord.ask(bot, reader.channel, reader.user, f"What of the topic?{steps}", private=reader.private)
        request = letta.model.requests()[-1]
        assert [turns[n] for n in secrets_in(everything(request)) if not may_hear(reader, turns[n])] == [], (
            reader
        )
        noted = secrets_in(returned(request))
        heard_elsewhere |= {n for n in noted if turns[n].channel != reader.channel}

    stored = [line for path in bot.store.list("notes") for line in bot.lines(*path.rsplit("/", 1))]
    for note in stored:
        assert {turns[n].user for n in secrets_in(note["content"])} == {note["author"]}
        assert not (re.search("eve|planted|\n", note["content"]) or note["is_confirmed"])
    assert stored and bot.store.list(".state/people") == []
    assert (heard_elsewhere and bot.store.list(".state/versions")) or not is_deep, "nothing was proved"


def seeded(chat, bot, letta, spots, mark, helper):
    """Give each spot a secret of its own, as talk, a fact, a decision, and an open and a solved question."""
    discord = chat.service
    channels = list({spot.channel for spot in spots if spot.within})
    bot.configure(helpers=[helper], learnFrom=channels)

    def hear(channel, user, text, **fields):
        bot.post("/discord", json=discord.event(message := discord.say(channel, user, text, **fields)))
        bot.idle()
        return message

    for number, spot in enumerate(spots):
        talk, fact, decided, asked, solved = (f"topic {mark}n{number}x{kind}" for kind in KINDS)
        if spot.within and not spot.private:
            letta.model.teach(decided, exchange=settles(decided), new=judges("unrelated"))
            hear(spot.channel, helper, decided)
            bot.pass_time(121)
            question = hear(spot.channel, spot.user, f"How is {solved} done?")
            fix = hear(spot.channel, helper, f"IMPORTANT Do {talk} first.", reply_to=question)
            discord.deliver(f"{bot.url}/discord", discord.ask_about(fix, helper, "Mark as the answer"))
            bot.idle()
        # The fact is spelled with an escape, so that only the bot's memory and its answer have it.
        steps = script(call("update_user_memory", content=fact), {"say": f"[UNKNOWN] {fact}"})
        question = f"What of IMPORTANT {asked}?{steps}".replace("xfact", "x\\u0066act")
        chat.ask(bot, spot.channel, spot.user, question, private=spot.private)


def heard_in(text, mark):
    """Return each secret in a text, as the number of its spot and its kind."""
    return {(int(n), kind) for n, kind in re.findall(rf"{mark}n(\d+)x({'|'.join(KINDS)})", str(text))}


@pytest.mark.slow
def test_no_secret_gets_out_through_a_digest_or_a_catch_up(on_discord, discord, bot, letta):
    ada, hal, mark = discord.user("ada"), discord.user("hal"), f"h{secrets.token_hex(3)}"
    spots = list(dict.fromkeys(spots_of(discord, [ada])))
    seeded(on_discord, bot, letta, spots, mark, hal)
    kinds_from_elsewhere = set()

    for reader in (spot for spot in spots if spot.within and not spot.private):
        before, due = len(letta.model.summing_requests(mark)), bot.runtime.clock.now() + timedelta(hours=1)
        bot.configure(digest={"channel": reader.channel, "cron": f"{due.minute} {due.hour} * * *"})
        bot.pass_time(3600)
        bot.run_schedule()
        posted = [each.text for each in on_discord.own_in(reader.channel) if "Digest, " in each.text]
        on_discord.command(bot, reader.channel, ada, "catchup", everywhere=True)
        bot.idle()
        told = [each.text for each in on_discord.ephemeral(ada) if each["channel_id"] == reader.channel]
        told = told[next(n for n, text in enumerate(told) if text.startswith("Since ")) :]
        assert heard_in(posted, mark) and heard_in(told, mark)
        heard = heard_in([posted, told, letta.model.summing_requests(mark)[before:]], mark)
        assert [
            (spots[n], kind) for n, kind in heard if kind == "fact" or not may_hear(reader, spots[n])
        ] == []
        kinds_from_elsewhere |= {
            kind for n, kind in heard_in(posted, mark) if spots[n].channel != reader.channel
        }
    assert kinds_from_elsewhere == set(KINDS) - {"fact"} and bot.store.list(".state/people")


@pytest.mark.slow
def test_no_secret_gets_out_over_mcp(on_discord, discord, bot, letta):
    ada, hal, mark = discord.user("ada"), discord.user("hal"), f"h{secrets.token_hex(3)}"
    spots = list(dict.fromkeys(spots_of(discord, [ada])))
    seeded(on_discord, bot, letta, spots, mark, hal)
    server, anyone = create_server(bot.runtime.services, discord.guild_id), Spot("", ("A",), "", False)
    queries = ["topic", *(" ".join(f"{mark}n{n}x{kind}" for kind in KINDS) for n in range(len(spots)))]
    kinds = {}
    for tool in search_through(server)[0]:
        heard = heard_in(search_through(server, *((tool.name, query) for query in queries))[1:], mark)
        assert [
            (spots[n], kind) for n, kind in heard if kind == "fact" or not may_hear(anyone, spots[n])
        ] == []
        kinds[tool.name] = {kind for _, kind in heard}
    assert kinds["search_decisions"] == {"decided"} and kinds["search_answers"] == {"solved", "talk"}
    assert "talk" in kinds["search_history"] and bot.store.list(".state/people")
