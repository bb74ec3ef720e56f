"""The lookup on what the platforms really send, on lines that may not be read, and on odd logs."""

import json

import pytest

from scrubjay.platforms.discord.forwarder import worth_forwarding
from tests.letta_peer.agent import everything, remember, script
from tests.search.server import DAY, Server
from tests.search.test_lookup import ERROR, FILLER, FIX, amend, older

QUESTION = "What does access denied 0x80070005 mean?"
CHAT = ["Which version is that", "The newest", "Odd, let me see"]


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


def relay(here, *events):
    for event in events:
        for each in worth_forwarding(event, here.chat.bot_id):
            assert here.bot.post("/discord", json=each).ok
    here.bot.idle()


def solved_thread(here, between=CHAT):
    """Ask in #dev, and give the fix in a thread. Returns the question and, on Discord, the thread."""
    say, is_slack = here.chat.say, here.chat.name == "slack"
    question = say(here.dev, here.ada, ERROR, age=9 * DAY)
    thread = here.dev if is_slack else here.service.thread(here.dev, start=question)
    for number, text in enumerate([*between, FIX]):
        say(here.dev, here.bob, FILLER[number], age=8 * DAY - 2 * number)
        within = {"thread_ts": question["ts"]} if is_slack else {}
        say(thread, here.bob, text, age=8 * DAY - 2 * number - 1, **within)
    return question, thread


def fresh(here, text=QUESTION, **options):
    return older(here.prompt(text, here.chat.channel(), **options))


def add_documents(here, scrubjay, folder, **pages):
    (folder / "docs").mkdir()
    for name, text in pages.items():
        (folder / f"docs/{name}.md").write_text(text)
    scrubjay("knowledge", "add", "docs", "--server", here.id, env=here.bot.env)


@pytest.mark.parametrize("between", [CHAT, FILLER[20:50]], ids=["short", "long"])
def test_a_backfilled_thread_comes_with_its_question_once(here, scrubjay, between):
    solved_thread(here, between)
    scrubjay("backfill", "--server", here.id, env=here.bot.env)
    for question in QUESTION, "Why close the other window?":
        found = fresh(here, question)
        assert found.count(ERROR) == 1 and found.index(ERROR) < found.index(FIX)


def test_a_thread_that_was_heard_live_comes_with_its_question(guild, discord):
    question, thread = solved_thread(guild)
    relay(guild, *map(discord.event, [question, *discord.messages(thread)]))
    for asked in QUESTION, "Why close the other window?":
        found = fresh(guild, asked)
        assert found.count(ERROR) == 1 and found.index(ERROR) < found.index(FIX)


@pytest.mark.parametrize("heard", [slice(None), slice(-1, None)], ids=["all", "its end first"])
def test_a_post_is_found_by_its_title_and_by_its_fix(guild, discord, scrubjay, heard):
    post = discord.forum_post(guild.ada, "As the title says", name="Access denied 0x80070005 at start")
    for text in *CHAT, FIX:
        discord.say(post, guild.bob, text)
    relay(guild, *map(discord.event, discord.messages(post)[heard]))
    scrubjay("backfill", "--server", guild.id, env=guild.bot.env)
    for asked in QUESTION, "Why close the other window?":
        found = fresh(guild, asked)
        assert found.index("0x80070005 at start") < found.index(CHAT[-1]) < found.index(FIX)


@pytest.mark.parametrize("change", ["edit", "delete"])
def test_a_threads_opening_is_given_as_it_stands(guild, discord, scrubjay, change):
    question, thread = solved_thread(guild)
    guild.request("hello", thread)
    scrubjay("backfill", "--server", guild.id, env=guild.bot.env)
    if change == "edit":
        relay(guild, discord.event(discord.edit(question, "Never mind"), "MESSAGE_UPDATE"))
    else:
        relay(guild, discord.event(question, "MESSAGE_DELETE"))
    found = fresh(guild, "Why close the other window?")
    assert FIX in found and ERROR not in found


@pytest.mark.parametrize("why", ["expired", "forgotten"])
def test_a_reply_does_not_bring_a_question_that_is_withheld(here, why):
    fact, chat = "My dog is called Walnut", here.chat
    [question] = here.log(here.dev, fact, user=here.ada, age=90 * DAY)
    here.log(here.dev, FIX)
    amend(here, here.dev, {FIX: {"replyTo": question["ts"]}})
    assert fact in fresh(here, "Why close the other window?", user=here.bob)
    if why == "expired":
        here.configure(retentionDays=60)
    else:
        here.request(f"note{script(remember(fact), {'say': 'ok'})}")
        chat.press(here.bot, chat.command(here.bot, here.general, here.ada, "memory forget")[-1], here.ada)
        here.bot.idle()
    found = fresh(here, "Why close the other window?", user=here.bob)
    assert FIX in found and "Walnut" not in found
    assert "Walnut" not in str(here.use("search_history", chat.channel(), query="window"))


def test_a_private_question_is_looked_up_for_nobody_else(here):
    here.request(ERROR, here.dev, private=True)
    here.log(here.dev, "0x80070005 is a Windows code")
    for user, private in (here.ada, False), (here.bob, False), (here.bob, True):
        given = everything(here.request(QUESTION, here.dev, user, private=private))
        assert "Windows code" in given and "cache.lock" not in given


def test_a_guest_and_a_shared_channel_get_no_other_channels_exchange(on_slack, bot, letta, slack, scrubjay):
    here = Server(on_slack, bot, letta)
    solved_thread(here)
    scrubjay("backfill", "--server", here.id, env=bot.env)
    assert FIX in fresh(here)
    assert fresh(here, user=slack.user("guest", is_restricted=True)) == ""
    assert older(here.prompt(QUESTION, slack.channel("partners", shared=True))) == ""


ODD = [None, 7, 1.5, True, "", "x/../y", [], ["a"], {"a": 1}, "\ud800", "9" * 5000]
DATES = ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "2027-01-01", "1970-01-01T00:00:00Z"]


@pytest.mark.parametrize("field", ["ts", "date", "user", "userName", "title", "text", "replyTo", "threadTs"])
def test_odd_lines_in_an_exchange_do_not_cost_the_lookup(here, field):
    [question], path = here.log(here.dev, ERROR), f"{here.chat.folder(here.dev)}/log.jsonl"
    good = question | {"ts": question["ts"] + "1", "text": FIX, "replyTo": question["ts"]}
    odd = [
        good | {"ts": f"{question['ts']}2{number}", "text": "access denied 0x80070005?", field: value}
        for number, value in enumerate(ODD + DATES * (field == "date"))
    ]
    lines = [*map(json.dumps, [question, good, *odd]), "{}", "[1]", '{"text": "0x80070005', ""]
    here.bot.store.write(path, "\n".join(lines).encode())
    here.bot.store.write(f"{here.chat.folder(here.chat.channel())}/log.jsonl", b"")
    assert FIX in fresh(here)
    assert FIX in str(here.use("search_history", query="0x80070005 yesterday", limit=50))


def test_a_huge_line_is_cut_and_its_reply_is_kept(here):
    [question] = here.log(here.dev, ERROR, age=31 * DAY)
    here.log(here.dev, FIX)
    amend(here, here.dev, {ERROR: {"text": f"{ERROR} {'1.' * 5000}1a"}, FIX: {"replyTo": question["ts"]}})
    found = fresh(here)
    assert FIX in found and ERROR in found and len(found) < 3000


def test_a_follow_up_gets_the_same_passage(here, scrubjay, tmp_path):
    add_documents(
        here,
        scrubjay,
        tmp_path,
        backups="# Backups\n\nSnapshots are taken at 03:00, unless AUTO_SNAP is 0.",
        alerts="# Alerts\n\nTo turn off alerts, open the bell.",
        billing="# Billing\n\nPay by card.",
    )
    assert "AUTO_SNAP" in here.prompt("When are the snapshots taken?")
    thread = {"thread": here.question.ts} if here.chat.name == "slack" else {}
    found = here.prompt("and how do I turn that off?", **thread)
    assert "AUTO_SNAP" in found and "card" not in found


@pytest.mark.parametrize("heading", ["{}", "v{}", "[{}] - 2026-03-02", "Version {}"])
def test_a_release_is_found_in_a_changelog(guild, scrubjay, tmp_path, heading):
    releases = {"3.2.2": "Changed the hazel", "3.2.1": "Fixed walnut", "3.1.2": "Changed oak", "1.2.3": "Elm"}
    text = "".join(f"## {heading.format(name)}\n\n- {change}\n\n" for name, change in releases.items())
    add_documents(guild, scrubjay, tmp_path, changelog=f"# Changelog\n\n{text}")
    found = guild.prompt("what changed in 3.2.1?")
    # The best passage is written last.
    assert max(releases, key=lambda name: found.find(releases[name])) == "3.2.1"
    assert "Fixed walnut" in found and "Elm" not in found
