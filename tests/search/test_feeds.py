"""`historyBots`: the history of chosen bots and webhooks."""

import pytest

from tests.importing.exports import as_zip, exported
from tests.letta_peer.agent import call, remember, returned, script
from tests.search.server import DAY

RELEASE = "Release 7.5.4 fixes the walnut crash"


def feed(here, text, age=10 * DAY):
    """Post as a new bot with no text of its own, and return the id that an operator would list."""
    if here.chat.name == "discord":
        hook = here.chat.user("feed", bot=True)
        here.chat.say(here.dev, hook, "", age=age, webhook_id=hook, embeds=[{"description": text}])
        return hook
    bot_id, app = here.service.new_id("B"), here.chat.user("feed", is_bot=True)
    here.chat.say(here.dev, app, "", age=age, bot_id=bot_id, attachments=[{"text": text}])
    return bot_id


def logged(here):
    return sorted(line["text"] for line in here.bot.lines(here.chat.folder(here.dev)))


@pytest.mark.parametrize("how", ["backfill", "import"])
def test_only_the_listed_bots_are_kept_even_if_they_are_listed_late(here, scrubjay, tmp_path, how):
    for_all, for_here, for_another = (feed(here, text) for text in (RELEASE, "Incident over", "beep"))
    here.chat.say(here.dev, here.bob, "thanks", age=DAY)
    here.chat.say(here.dev, here.bob, "today", age=5)
    export = str(as_zip(tmp_path / "export.zip", exported(here.chat)))
    command = ("backfill", "--server", here.id) if how == "backfill" else ("import", export)
    scrubjay(*command, env=here.bot.env)
    assert logged(here) == ["thanks", "today"]

    servers = {here.id: {"historyBots": for_here}, "12": {"historyBots": [for_another]}}
    here.configure(historyBots=[for_all], servers=servers)
    scrubjay(*command, env=here.bot.env)

    assert logged(here) == ["Incident over", RELEASE, "thanks", "today"]


def test_a_feed_that_a_tool_reads_is_outside_text(here, scrubjay):
    here.configure(historyBots=[feed(here, RELEASE)])
    here.chat.say(here.dev, here.bob, "hazel", age=DAY)
    scrubjay("backfill", "--server", here.id, env=here.bot.env)

    def is_saved_after_reading(since):
        steps = script(
            call("read_history", channel="dev", since=since), remember("Likes jays"), {"say": "ok"}
        )
        request = here.request(f"ok{steps}", here.chat.channel("fresh"))
        return "has not run" not in str(returned(request)[-1])

    dates = sorted(line["date"] for line in here.bot.lines(here.chat.folder(here.dev)))
    assert [is_saved_after_reading(date) for date in dates] == [False, True]


def test_nothing_is_answered_or_learned_from_a_feed(here):
    here.bot.configure(
        historyBots=[feed(here, f"<@{here.chat.bot_id}> I live in Oslo", 5)], watchChannels=here.dev
    )
    here.bot.run_schedule()
    assert logged(here) == ["I live in Oslo"]
    assert here.model.requests() == [] and here.bot.files_holding("Oslo") == [
        f"{here.chat.folder(here.dev)}/log.jsonl"
    ]
