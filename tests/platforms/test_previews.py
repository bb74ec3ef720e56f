"""A platform fetches a link to preview it, so only a public answer may have previews."""

import json

import pytest

from tests.acting.office import composed
from tests.letta_peer.agent import call, remember

LINK = "https://site.invalid/quokka"
SAY = {"say": ["Look at ", f"{LINK} ", "now"]}
SLOWLY = composed(SAY).replace("}]", ', "drip": 0.15}]')
NO_EMBEDS = 1 << 2


def previewed(chat):
    """The paths of the calls that sent the link and did not switch previews off."""
    sent = [each for each in chat.service.calls if "site.invalid" in json.dumps(each.body, default=str)]
    assert sent
    if chat.name == "discord":
        return [each.path for each in sent if not each.body.get("flags", 0) & NO_EMBEDS]
    # This method takes no such arguments, since Slack previews nothing in its messages.
    sent = [each for each in sent if each.path != "/chat.postEphemeral"]
    return [
        each.path
        for each in sent
        if "Stream" in each.path or {each.body.get("unfurl_links"), each.body.get("unfurl_media")} != {False}
    ]


def test_a_public_answer_has_previews(chat, bot):
    chat.ask(bot, chat.channel(), chat.user(), SLOWLY)
    assert previewed(chat)


@pytest.mark.parametrize("place", ["dm", "private channel", "private question"])
def test_no_other_answer_has(chat, bot, place):
    ada = chat.user()
    channel = chat.dm(ada) if place == "dm" else chat.channel(private=place == "private channel")
    question = chat.ask(bot, channel, ada, SLOWLY, private=place == "private question")
    assert LINK in question.texts[0] and previewed(chat) == []


def test_nor_has_one_in_a_thread_of_a_slack_dm(on_slack, slack, bot):
    dm = slack.im(ada := slack.user())
    question = on_slack.ask(bot, dm, ada, SLOWLY, thread=slack.say(dm, ada, "hi")["ts"])
    assert LINK in question.texts[0] and previewed(on_slack) == []


def test_nor_has_a_private_answer_that_slack_can_send_only_by_dm(on_slack, slack, bot):
    channel, ada = slack.channel(member=False), slack.user()
    question = on_slack.question(channel, ada, composed(SAY), private=True)
    slack.expire(*question.payloads)
    on_slack.send(bot, question)
    bot.idle()
    assert LINK in on_slack.public_texts(slack.im(ada))[0] and previewed(on_slack) == []


def test_nor_has_a_private_reminder(chat, bot, clock):
    reminder = call("schedule_event", text=composed(SAY), at=clock.now().isoformat())
    chat.ask(bot, chat.channel(), ada := chat.user(), composed(reminder), private=True)
    bot.pass_time(1)
    bot.idle()
    assert LINK in chat.public_texts(chat.dm(ada))[0] and previewed(chat) == []


def test_nor_has_the_answer_to_a_command(chat, bot):
    chat.ask(bot, dm := chat.dm(ada := chat.user()), ada, composed(remember(f"Likes {LINK}")))
    chat.service.calls.clear()
    assert LINK in chat.command(bot, dm, ada, "memory show")[0].text and previewed(chat) == []
