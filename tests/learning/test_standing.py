"""Whose word counts: nobody changes, erases or crowds out the words of an equal or a senior."""

import json
import re
import zipfile

import pytest

from tests.letta_peer.agent import call, remember, returned, script


@pytest.fixture
def guild(guild):
    guild.root, guild.chief = guild.chat.user("root"), guild.chat.user("chief")
    guild.bot.configure(admins=[guild.root, guild.chief], turnsPerUserPerHour=0, maxToolSteps=20)
    return guild


def use(guild, user, *calls):
    return returned(guild.request("ok" + script(*calls), guild.general, user))


def note_by(guild, user, text, *about):
    entities = [{"type": kind, "id": each} for kind, each in about]
    return use(guild, user, call("create_memory", content=text, attached_to=entities))[0]["id"]


def notes_in(prompt):
    return [(json.loads(facts)["by"], text) for facts, text in re.findall(r"\[note\] (.*)\n> (.*)", prompt)]


@pytest.mark.parametrize(
    ("changer", "may_change"), [("ada", ["ada"]), ("bob", []), ("root", ["ada", "root"]), ("chief", ["ada"])]
)
def test_a_note_is_changed_only_by_its_author_or_a_senior(guild, discord, scrubjay, changer, may_change):
    ids = {name: note_by(guild, getattr(guild, name), f"by {name}") for name in ("ada", "root")}
    added = scrubjay("memory", "add", "--server", discord.guild_id, "by operator", env=guild.bot.env)
    ids["operator"], user = added.stdout.strip(), getattr(guild, changer)

    results = use(
        guild, user, *(call("update_memory", memory_id=each, content="mine") for each in ids.values())
    )
    assert [name for name, result in zip(ids, results, strict=True) if "error" not in result] == may_change
    use(guild, user, *(call("delete_memory", memory_id=each) for each in ids.values()))
    assert guild.notes() == [f"by {name}" for name in ids if name not in may_change]


def test_a_helper_stands_between_members_and_admins(guild):
    guild.bot.configure(admins=[guild.root], helpers=[guild.ada, guild.chief], maxToolSteps=20)
    ids = [note_by(guild, user, f"Rule of {user}") for user in (guild.bob, guild.chief, guild.root)]
    standings = [by.split(" with")[0] for by, _ in notes_in(guild.prompt("What is the rule?"))]
    assert standings == ["an admin", "a helper", "a member"]
    results = use(guild, guild.ada, *(call("update_memory", memory_id=each, content="mine") for each in ids))
    assert ["error" in each for each in results] == [False, True, True]


def test_a_members_other_claim_is_kept_beside_the_first_and_each_has_its_author(guild, discord, scrubjay):
    scrubjay("memory", "add", "--server", discord.guild_id, "Donations pay the hall", env=guild.bot.env)
    guild.learn("The donation link is one.example", kind="team")
    guild.learn("The donation link is two.example", user=guild.bob, kind="team", verdict="replaces")
    guild.learn("Donations close in May", user=guild.root, kind="team")
    prompt = guild.prompt("Where do donations go?", user=guild.chief)
    assert dict(notes_in(prompt)) == {
        "the operator": "Donations pay the hall",
        f"an admin with id {guild.root}, named root": "Donations close in May",
        f"a member with id {guild.ada}, named ada": "The donation link is one.example",
        f"a member with id {guild.bob}, named bob": "The donation link is two.example",
    }
    assert "only that member's claim" in prompt
    (found,) = use(guild, guild.chief, call("find_memories"))
    assert {each["by"]: each["content"] for each in found["memories"]} == dict(notes_in(prompt))


@pytest.mark.slow
def test_no_member_crowds_out_the_operator_an_admin_or_another_member(guild, discord, scrubjay):
    here = "channel", guild.other
    scrubjay("memory", "add", "--server", discord.guild_id, "Mornings are for triage", env=guild.bot.env)
    note_by(guild, guild.root, "Be kind", here)
    note_by(guild, guild.ada, "Coffee is free", here)
    for number in range(7):
        note_by(guild, guild.bob, f"good morning {number}", here)
    texts = [text for _, text in notes_in(guild.prompt("good morning", user=guild.chief))]
    assert ({*texts[:2]}, "Coffee is free" in texts) == ({"Mornings are for triage", "Be kind"}, True)


def test_many_loose_matches_of_an_admins_leave_room_for_a_members_answer(guild):
    use(guild, guild.root, *(call("create_memory", content=f"Club rule {number}") for number in range(7)))
    note_by(guild, guild.ada, "The club meets in room 12")
    assert "room 12" in guild.prompt("Where does the club meet?", user=guild.bob)


def test_an_admins_note_about_someone_is_shown_to_them_and_goes_only_in_a_purge(guild, scrubjay):
    note_by(guild, guild.root, "Ada was warned", ("user", guild.ada))
    note_by(guild, guild.bob, "Ada is a bore", ("user", guild.ada))
    shown = guild.command("memory show")
    assert re.findall("bore|admin|warned", shown.text) == ["bore", "admin", "warned"]
    assert guild.chat.labels(shown) == ["Forget 1"]
    assert "no memory of yours" in guild.command("memory forget", about="warned").text
    assert "but for the notes that an admin wrote" in guild.forget()
    guild.forget(guild.chat.dm(guild.ada))
    assert guild.notes() == ["Ada was warned"]
    scrubjay("purge", "--user", guild.ada, "--yes", env=guild.bot.env)
    assert guild.notes() == []


@pytest.mark.parametrize("by_tool", [False, True])
def test_what_a_persons_note_had_replaced_is_not_theirs_to_erase(guild, by_tool):
    note = note_by(guild, guild.bob, "Standup is at nine")
    use(guild, guild.root, call("update_memory", memory_id=note, content="Standup is at ten"))
    guild.bot.configure()
    if by_tool:
        use(guild, guild.root, call("delete_memory", memory_id=note))
    else:
        guild.press(guild.command("memory forget", user=guild.root), user=guild.root)
    assert (guild.notes(), guild.notes(earlier=True)) == ([], ["Standup is at nine"])


def test_forgetting_drops_only_the_waiting_calls_that_could_tell_the_fact(guild):
    guild.learn("I have a garden")
    fetch = script(call("fetch_url", url="https://shop.invalid/garden")).replace("://", "\\u003a//")
    fetch, cy = fetch.replace("p.i", "p\\u002ei"), guild.chat.user("cy")
    for user, text in (guild.ada, "ok"), (guild.bob, "ok"), (cy, f"What does <@{guild.ada}> have?"):
        guild.request(text + fetch, guild.other, user, private=True)
    assert len(guild.bot.store.list(".state/approvals")) == 3
    guild.forget()
    (left,) = guild.bot.store.list(".state/approvals")
    assert guild.bob.encode() in guild.bot.store.read(left).data


def test_a_note_from_someones_words_is_theirs_to_see_export_and_forget(here, scrubjay, tmp_path):
    here.bot.configure(learning=False)
    here.request("Remember it" + script(call("create_memory", content="Ada is pregnant")), here.general)
    assert "pregnant" in here.command("memory show").text
    assert "pregnant" in scrubjay("memory", "list", "--user", here.ada, env=here.bot.env).stdout
    scrubjay("export", "--user", here.ada, "ada.zip", env=here.bot.env)
    with zipfile.ZipFile(tmp_path / "ada.zip") as archive:
        assert b"pregnant" in archive.read("memories.json")
    here.forget()
    assert here.notes() == []
    assert "Ada is" not in here.all_it_sees("Who is pregnant?", here.general, here.bob)


def test_pause_covers_notes_from_and_about_the_person(guild):
    note = note_by(guild, guild.ada, "Quiz is on Friday")
    guild.command("memory pause")
    about = [{"type": "user", "id": guild.ada}]
    refused = [
        *use(guild, guild.ada, call("create_memory", content="Ada is pregnant")),
        *use(guild, guild.ada, call("update_memory", memory_id=note, content="Ada is pregnant")),
        *use(guild, guild.bob, call("create_memory", content="Ada is pregnant", attached_to=about)),
    ]
    assert (["error" in each for each in refused], guild.notes()) == ([True] * 3, ["Quiz is on Friday"])


def test_no_tool_saves_a_card_number(guild):
    card = "Pay with 4242 4242 4242 4242"
    calls = remember(card), call("create_memory", content=card), call("edit_workspace_memory", content=card)
    assert ["never saved" in each["error"] for each in use(guild, guild.root, *calls)] == [True] * 3


def test_a_persons_own_note_from_a_private_channel_is_theirs_from_anywhere(here):
    here.bot.configure(learning=False)
    here.request(
        "ok" + script(call("create_memory", content="Ada is pregnant")), here.chat.channel(private=True)
    )
    assert "pregnant" in here.command("memory show").text
    here.forget()
    assert here.notes() == []


def test_private_hides_what_someone_has_had_noted_of_themselves(guild):
    for text in "Ada is pregnant", "The quiz is on Friday":
        note_by(guild, guild.ada, text)
    guild.command("memory private")

    def found_by(user):
        return {each["content"] for each in use(guild, user, call("find_memories"))[0]["memories"]}

    assert found_by(guild.bob) == {"The quiz is on Friday"}
    assert found_by(guild.ada) == {"The quiz is on Friday", "Ada is pregnant"}
