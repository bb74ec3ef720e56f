"""A purge follows a person or a channel to all that was made from them."""

import re

import pytest

from tests.importing.conftest import open_site, scrubjay, site  # noqa: F401
from tests.learning.people import Community
from tests.letta_peer.agent import call, everything, remember, script
from tests.standins.discord_world import FORUM

pytestmark = pytest.mark.slow


@pytest.fixture
def here(chat, bot, letta):
    bot.configure(learning=False)
    return Community(chat, bot, letta)


@pytest.fixture
def purge(scrubjay, env, monkeypatch):  # noqa: F811
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 1)
    return lambda *words: scrubjay("purge", *words, "--yes", env=env).output


def spelled(text):
    """A script whose answer has the text, while the message that carries the script does not."""
    return script({"say": list(text)})


LOOKING = "What did you say about the quiz?" + script(
    call("search_history", query="quiz"), call("read_history", since="2020-01-01")
)


@pytest.mark.parametrize("route", ["recalled", "by tool"])
def test_an_answer_about_someone_from_a_note_goes_with_them(here, purge, route):
    cy, about = here.chat.user("cy"), [{"type": "user", "id": here.ada}]
    saving = script(call("create_memory", content="The quiz is run by a cellist", attached_to=about))
    here.request("Note this" + saving.replace("cellist", "\\u0063ellist"), here.chat.channel("staff"), cy)
    here.request("Which port?" + spelled("Port 8443"), here.general, here.bob)
    answer = {"say": list("A cellist runs the quiz")}
    if route == "recalled":
        here.request("Who runs the quiz?" + script(answer), here.general, here.bob)
    else:
        steps = script(call("find_memories", query="quiz"), answer)
        here.request("Who is that?" + steps.replace("quiz", "\\u0071uiz"), here.general, here.bob)
    assert "run by a cellist" in everything(here.model.requests()[-1])
    assert "A cellist runs" in here.all_it_sees(LOOKING, here.general, cy, private=True)

    purge("--user", here.ada)
    for channel in here.general, here.other:
        assert "cellist" not in here.all_it_sees(LOOKING, channel, here.bob)
    here.bot.run_schedule()
    assert here.bot.files_holding("cellist") == []
    assert "Port 8443" in str(here.bot.lines(here.chat.folder(here.general)))


def test_a_channel_goes_with_its_threads_and_the_private_questions_asked_in_it(here, purge):
    chat, planted = here.chat, []

    def plant(name, channel, **options):
        planted.append(name)
        steps = script(remember(f"I like {name}-fact"), {"say": f"{name}-answer"})
        return chat.ask(here.bot, channel, here.ada, f"{name}-question{steps}", **options)

    # First, since an answer that is given one of the channel's facts goes with the channel.
    plant("stays", here.other, private=True)
    opening = plant("channel", here.general)
    plant("private", here.general, private=True)
    if chat.name == "slack":
        plant("thread", here.general, thread=opening.ts)
    else:
        plant("thread", thread := chat.service.thread(here.general))
        plant("private-in-thread", thread, private=True)
        plant("private-thread", hidden := chat.service.thread(here.general, private=True))
        plant("private-in-private-thread", hidden, private=True)

    def stored():
        names = (f"{name}-{part}" for name in planted for part in ("question", "answer", "fact"))
        return {name for name in names if here.bot.files_holding(name)}

    assert len(stored()) == 3 * len(planted)
    purge("--channel", chat.folder(here.general))
    here.bot.run_schedule()
    assert stored() == {"stays-question", "stays-answer", "stays-fact"}
    seen = here.all_it_sees(LOOKING, private=True)
    assert set(re.findall(r"([a-z-]+)-(?:question|answer|fact)", seen)) == {"stays"}


def test_a_thread_that_only_backfill_has_logged_goes_with_its_channel(
    on_discord,
    discord,
    bot,
    purge,
    scrubjay,  # noqa: F811
):
    channel, ada = discord.channel(), discord.user()
    discord.say(channel, ada, "in the channel")
    discord.say(discord.thread(channel), ada, "in the thread")
    scrubjay("backfill", "--server", on_discord.server, env=bot.env)
    assert bot.files_holding("in the thread")
    purge("--channel", on_discord.folder(channel))
    assert bot.files_holding("in the thread") == []


def test_a_forum_goes_with_its_posts_though_it_has_no_log(on_discord, discord, bot, purge, scrubjay):  # noqa: F811
    forum, ada = discord.channel("help", type=FORUM), discord.user()
    discord.forum_post(ada, "in the forum", forum=forum)
    discord.forum_post(ada, "in another forum")
    scrubjay("backfill", "--server", on_discord.server, env=bot.env)
    assert bot.files_holding("in the forum")
    purge("--channel", forum)
    scrubjay("backfill", "--server", on_discord.server, env=bot.env)
    assert bot.files_holding("in the forum") == [] and bot.files_holding("in another forum")


@pytest.mark.parametrize("goes_on", [False, True], ids=["last", "followed"])
@pytest.mark.parametrize(
    "torn_after", [b"my secret is", b"my secret is \xc3", b"my secret is \xc3\xa9\\", b'"isBot":fal']
)
def test_half_a_line_that_a_killed_import_left_is_erased(site, purge, torn_after, goes_on):  # noqa: F811
    bob, path = site.chat.user("bob"), f"{site.folder}/log.jsonl"
    site.say("bob's line", days=3, user=bob)
    site.say('my secret is é"clair', days=2)
    site.run()
    data = site.store.read(path).data
    site.store.write(path, data[: data.rindex(torn_after) + len(torn_after)])
    if goes_on:
        site.say("bob's next", user=bob)
        site.run()

    assert "Unreadable" not in purge("--user", site.ada)
    assert site.files_holding("my secret") == []
    assert site.texts() == ["bob's line", *["bob's next"] * goes_on]
