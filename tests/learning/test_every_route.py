"""A forgotten fact is withheld wherever its owner has also put it, and forgetting is always finished."""

from datetime import timedelta

import pytest

from scrubjay.app.jobs.worker import COMMAND_FAILED
from scrubjay.privacy.forget import FORGOTTEN_LATE, FORGOTTEN_REMINDER
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.store import StoreError
from scrubjay.text.wordings import Wordings, wording_of
from tests.learning.test_taking_back import mention, revise
from tests.letta_peer.agent import call, everything, remember, returned, script

FACT = "I keep Carniolan bees"
LOOKING = "What did we say about who keeps bees?" + script(
    call("search_history", query="keep bees", limit=50),
    call("read_history", since="2020-01-01"),
    call("find_memories"),
    call("list_events"),
)


def hidden(text):
    """Escapes the fact in a script, so that only the tool call holds it."""
    return text.replace("Carniolan bees", "\\u0043arniolan \\u0062ees")


def is_seen(here, channel=None, word="Carniolan"):
    """By someone else, so that the fact itself is not among what is recalled."""
    return word in here.all_it_sees(LOOKING, channel or here.general, here.bob)


def test_an_edited_message(here):
    here.learn(FACT, channel=here.chat.dm(here.ada))
    here.bot.configure(learning=False)
    revise(here, mention(here, "Good morning"), f"By the way, {FACT}")
    assert is_seen(here)
    here.forget(here.chat.dm(here.ada))
    assert (is_seen(here), is_seen(here, here.other)) == (False, False)


def test_a_forum_posts_title(guild, discord):
    guild.learn(FACT, channel=discord.dm(guild.ada))
    post = discord.forum_post(guild.ada, "Any advice?", name=FACT)
    discord.say(post, guild.bob, "Which hive do you have?")
    searching = "ok" + script(call("search_history", query="hive"))

    def routes():
        seen = guild.all_it_sees(LOOKING, post, guild.bob), guild.all_it_sees(searching, user=guild.bob)
        assert all("Which hive" in each for each in seen)
        return ["Carniolan" in each for each in seen]

    assert routes() == [True, True]
    guild.forget(discord.dm(guild.ada))
    assert routes() == [False, False]


@pytest.mark.parametrize("has_fired", [False, True])
@pytest.mark.slow
def test_a_reminder(here, has_fired):
    here.learn(FACT, channel=here.chat.dm(here.ada))
    here.bot.configure(learning=False)
    for hours, text in (
        (1, f"{FACT}, so check" + script({"say": list("Carniolan hive")})),
        (4, "Water the ferns"),
    ):
        at = here.bot.runtime.clock.now() + timedelta(hours=hours)
        setting = hidden(script(call("schedule_event", text=text, at=at.isoformat())))
        here.request(f"Remind me{setting}", here.general)
    if has_fired:
        here.bot.pass_time(2 * 3600)
        assert "Carniolan" in everything(here.model.requests()[-1])
    else:
        here.request(
            "Any plans?" + script(call("list_events"), {"say": list("Carniolan ones")}),
            here.general,
            here.bob,
        )
    assert is_seen(here)
    here.forget(here.chat.dm(here.ada))
    before = len(here.model.requests())
    assert (is_seen(here), is_seen(here, here.other), is_seen(here, word="the ferns")) == (False, False, True)
    here.bot.pass_time(5 * 3600)
    since = everything(here.model.requests()[before:])
    assert ("Carniolan" in since, FORGOTTEN_REMINDER in since) == (False, not has_fired)


@pytest.mark.parametrize("fetched_by", ["a turn", "backfill"])
def test_an_older_message_that_is_fetched_only_later(here, scrubjay, fetched_by):
    archive = here.chat.channel("archive")
    here.chat.say(archive, here.ada, f"Did you know that {FACT}", age=3600)
    here.chat.say(archive, here.ada, "I keep the minutes", age=3500)
    here.learn(FACT)
    here.forget()
    if fetched_by == "backfill":
        scrubjay("backfill", "--server", here.chat.server, env=here.bot.env)
        found = scrubjay("search", here.chat.folder(archive), "keep", env=here.bot.env).stdout
        assert ("minutes" in found, "Carniolan" in found) == (True, False)
    for channel in archive, here.other:
        seen = here.all_it_sees(LOOKING, channel, here.bob)
        assert ("the minutes" in seen, "Carniolan" in seen) == (True, False)


def test_what_is_said_again_after_forgetting_is_kept(guild):
    guild.learn(FACT)
    guild.forget()
    guild.learn(FACT)
    assert (guild.texts(), is_seen(guild)) == ([FACT], True)


@pytest.mark.parametrize("deleted_by", ["its author", "an admin"])
@pytest.mark.slow
def test_a_note_that_the_agent_deletes_is_forgotten_as_by_command(here, deleted_by):
    admin = here.chat.user("cy")
    here.bot.configure(learning=False, admins=[admin])
    note = "The club keeps Carniolan bees"
    [saved] = returned(here.request(note + script(call("create_memory", content=note)), here.general))
    here.request("Which bees?" + script({"say": list("Carniolan ones")}), here.general, here.bob)
    assert is_seen(here)
    deleting = "Drop that note" + script(call("delete_memory", memory_id=saved["id"]))
    here.request(deleting, here.general, admin if deleted_by == "an admin" else here.ada)
    assert (is_seen(here), is_seen(here, here.other)) == (False, False)
    assert here.notes() == here.notes(earlier=True) == []


def test_a_message_that_shares_only_function_words_is_left_alone(guild):
    guild.request("Ich habe eine Frage", guild.general)
    guild.request("Übrigens habe ich eine Katze", guild.general)
    guild.learn("Ich habe eine Katze", channel=guild.chat.dm(guild.ada))
    guild.forget(guild.chat.dm(guild.ada))
    assert (is_seen(guild, word="eine Frage"), is_seen(guild, word="Katze")) == (True, False)


@pytest.mark.parametrize(
    ("fact", "repeats", "differs"),
    [
        ("Ich habe eine Katze", "Übrigens habe ich eine Katze", "Ich habe eine Frage"),
        ("I have a cat", "My cat is asleep", "I have a question"),
        ("J'ai un chat", "Oui, j'ai un chat", "J'ai un problème"),
        ("Tengo un gato", "Yo tengo un gato negro", "Tengo un problema"),
        ("Ik heb een kat", "Ja, ik heb een kat", "Ik heb een vraag"),
        ("Ho un gatto", "Io ho un gatto nero", "Ho un problema"),
        ("Eu tenho um gato", "Sim, eu tenho um gato", "Eu tenho um problema"),
        ("У меня есть кошка", "Да, у меня есть кошка", "У меня есть вопрос"),  # noqa: RUF001
        ("我有一只猫", "对了我有一只猫", "我有一个问题"),
        ("私は猫を飼っています", "実は私は猫を飼っています", "私は質問を持っています"),
    ],
)
def test_what_counts_as_repeating_a_fact(fact, repeats, differs):
    wordings = Wordings([wording_of(fact)])
    assert (any(wordings.repeated_by(repeats)), any(wordings.repeated_by(differs))) == (True, False)


class Killed(BaseException):
    pass


def break_writes(monkeypatch, folder, error):
    """From now on, every change to a file in this folder of the workspace raises the error."""

    def breaking(change):
        def broken(store, path, *arguments, **options):
            if path.startswith(folder):
                raise error
            return change(store, path, *arguments, **options)

        return broken

    for name in "write", "delete":
        monkeypatch.setattr(FolderStore, name, breaking(getattr(FolderStore, name)))


def run_schedule_later(here):
    here.bot.pass_time(60)
    here.bot.run_schedule()


def assert_is_forgotten(here):
    assert (here.facts(), is_seen(here), "Carniolan" in here.all_it_sees()) == ([], False, False)
    assert "Carniolan" not in str(here.letta.stored_blocks.all())
    assert here.bot.store.list(".state/forgetting") == []


@pytest.mark.parametrize("folder", [".state/erased", ".state/people", ".state/mirrored"])
@pytest.mark.slow
def test_memory_delete_that_is_killed_is_finished_by_the_scheduled_run(guild, scrubjay, monkeypatch, folder):
    guild.learn(FACT)
    guild.request("Which?" + script({"say": list("Carniolan ones")}), guild.general)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        break_writes(patch, folder, Killed)
        scrubjay("memory", "delete", guild.facts()[0]["id"], env=guild.bot.env)
    assert is_seen(guild)
    run_schedule_later(guild)
    assert_is_forgotten(guild)


def set_aside_forgetting(here, monkeypatch):
    here.learn(FACT)
    warning = here.command("memory forget")
    with monkeypatch.context() as patch:
        break_writes(patch, ".state/erased", StoreError("The store is out of reach."))
        here.chat.click(here.bot, warning, here.ada)
        here.bot.pass_time(300)
    assert (len(here.bot.store.list(".state/failed")), here.texts()) == (1, [FACT])
    assert COMMAND_FAILED in here.chat.private_texts(here.ada)


def times_told(here):
    return here.chat.private_texts(here.ada).count(FORGOTTEN_LATE)


@pytest.mark.slow
def test_a_forget_job_that_is_set_aside_is_finished_and_the_person_hears_once(here, monkeypatch):
    set_aside_forgetting(here, monkeypatch)
    for _ in range(2):
        run_schedule_later(here)
        assert times_told(here) == 1
    assert_is_forgotten(here)


@pytest.mark.slow
def test_they_hear_also_if_other_forgetting_finishes_it(guild, monkeypatch):
    set_aside_forgetting(guild, monkeypatch)
    guild.request("ok" + script(remember("I ski"), remember("", replaces="I ski")))
    run_schedule_later(guild)
    assert times_told(guild) == 1
    assert_is_forgotten(guild)


@pytest.mark.slow
def test_they_hear_also_if_the_platform_is_down_when_it_is_finished(guild, discord, monkeypatch):
    set_aside_forgetting(guild, monkeypatch)
    discord.fail("POST /(users/@me/channels|channels/.*/messages)", 503, times=None)
    run_schedule_later(guild)
    discord.heal()
    assert (guild.facts(), times_told(guild)) == ([], 0)
    run_schedule_later(guild)
    assert times_told(guild) == 1
    assert_is_forgotten(guild)


@pytest.mark.slow
def test_forgetting_does_not_wait_for_letta_and_empties_the_block_once_it_is_back(guild, monkeypatch):
    guild.learn(FACT)
    with monkeypatch.context() as patch:
        patch.setattr("tests.scripted.agent.URL", "down")
        guild.chat.click(guild.bot, guild.command("memory forget"), guild.ada)
        guild.bot.pass_time(300)
    assert guild.facts() == []
    assert "Carniolan" in str(guild.letta.stored_blocks.all())
    run_schedule_later(guild)
    assert "Carniolan" not in str(guild.letta.stored_blocks.all())
    assert_is_forgotten(guild)
