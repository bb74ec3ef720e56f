"""Words and buttons that are for the bot itself, and its private answers to them."""

import json

import pytest

from scrubjay.app.jobs.commands import HANDLERS
from scrubjay.core.chat import Incoming
from scrubjay.core.commands import COMMANDS, Button
from scrubjay.core.errors import Malformed


def test_every_command_is_understood_however_it_is_typed(adapter, slack, channel, ada):
    assert set(COMMANDS) == set(HANDLERS)
    for name in (name for name, spec in COMMANDS.items() if not (spec.settles or spec.needs_target)):
        typed = f" {name.title().replace(' ', '  ')}\u00a0"
        slash = adapter.hear(slack.command(channel, ada, typed))
        assert (slash.name, slash.incoming.message.author.name, slash.incoming.private) == (
            name,
            "ada",
            False,
        )
        for text in (typed, f"/{typed.strip()}", f"/scrubjay {name}"):
            assert adapter.mention(channel, ada, text).name == name
        for text in (f"/{name}", *[typed] * (name != "new")):
            assert adapter.hear(slack.events(slack.say(slack.im(ada), ada, text))[0]).name == name


def test_other_words_are_no_commands(adapter, slack, channel, ada):
    for text in ("stop the build", "memory", "ask Bob about it", "ask private"):
        heard = adapter.mention(channel, ada, text)
        assert (heard.message.text, heard.private) == (text, False)
    assert isinstance(adapter.hear(slack.events(slack.say(channel, ada, "stop"))[0]), Incoming)
    assert isinstance(adapter.mention(channel, ada, "stop", bot_id="B9"), Incoming)
    unknown = adapter.ack(slack.command(channel, ada, "memory"))
    assert unknown.job is None
    assert "`memory forget [about]`" in unknown.body["text"]


def test_a_command_is_answered_privately_where_it_was_typed(adapter, slack, channel, ada):
    root = slack.say(channel, ada, "root")["ts"]
    for thread in (root, None):
        typed = slack.say(channel, ada, f"<@{slack.bot_user_id}> new", thread)
        first, second = (adapter.hear(copy).incoming for copy in slack.events(typed))
        assert (first.message.ts, first.answer_thread) == (second.message.ts, thread)
        adapter.tell(first.destination, "**Done** <!here>")
        told = slack.ephemeral(ada)[-1]
        assert (told.text, told["thread_ts"]) == ("*Done* &lt;!here&gt;", thread)
    assert slack.bot_messages(channel) == []


@pytest.mark.parametrize(("member", "expired"), [(True, False), (True, True), (False, False)])
def test_a_long_private_answer_outlasts_its_response_url(adapter, slack, ada, member, expired):
    channel = slack.channel(member=member)
    form = slack.command(channel, ada, "memory show")
    if expired:
        slack.expire(form)
    adapter.tell(adapter.hear(form).incoming.destination, "note " * 5000)
    told = slack.ephemeral(ada) + slack.bot_messages(slack.im(ada))
    assert " ".join(message.text for message in told).split() == ["note"] * 5000
    assert slack.bot_messages(channel) == []


def test_a_confirmation_is_for_whoever_clicks_and_its_answer_replaces_it(adapter, slack, channel, ada):
    root, bob = slack.say(channel, ada, "root")["ts"], slack.user("bob")
    asked = adapter.mention(channel, ada, "memory forget", thread_ts=root)
    adapter.tell(
        asked.incoming.destination,
        "Sure? " * 600,
        [Button("Confirm", "memory forget confirm", is_dangerous=True)],
    )
    *_, question = slack.ephemeral(ada)
    assert [[b["style"] for b in slack.buttons(m)] for m in slack.ephemeral(ada)] == [[], ["danger"]]
    assert adapter.hear(slack.click(question, bob)).incoming.message.author.id == bob
    click = adapter.hear(slack.click(question, ada))
    assert (click.name, click.target, click.incoming.answer_thread) == ("memory forget confirm", None, root)
    adapter.tell(click.incoming.destination, "Forgotten.")
    assert (question.text, slack.buttons(question)) == ("Forgotten.", [])


def test_odd_interactions_are_ignored_or_refused(adapter):
    click = {"type": "block_actions", "user": {"id": "U1"}, "channel": {"id": "C1"}, "trigger_id": "1.2"}
    for payload in (
        {"type": "view_submission"},
        click,
        click | {"actions": [{"action_id": [], "value": ""}]},
    ):
        assert adapter.ack({"payload": json.dumps(payload)}).job is None
    with pytest.raises(Malformed, match="value"):
        adapter.ack({"payload": json.dumps(click | {"actions": [{"action_id": "stop", "value": "../x"}]})})
