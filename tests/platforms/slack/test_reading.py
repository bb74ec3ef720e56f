"""What is learned from a message: its edits, its words, and who wrote it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.core.chat import Person, Reminder, now
from scrubjay.core.commands import Button
from scrubjay.platforms.platform import Unavailable
from scrubjay.platforms.slack.blocks import visible_markup
from scrubjay.rules.settings import Settings


def test_edits_and_deletions_are_revisions(adapter, slack, channel, ada):
    message = slack.say(channel, ada, "one")
    changes = [slack.edit(message, f"two <@{ada}>"), slack.edit(message, "one"), slack.delete(message)]
    assert len({adapter.ack(change).job.name for change in changes}) == 3
    assert [(r.ts, r.text, r.channel.id) for r in map(adapter.hear, changes)] == [
        (message["ts"], text, channel) for text in ("two @ada", "one", None)
    ]
    root = slack.say(channel, ada, "root")
    assert adapter.hear(slack.edit(root, "This message was deleted.", subtype="tombstone")).text is None


def test_unfurls_replies_and_our_own_edits_queue_nothing(adapter, slack, channel, ada):
    message, own = slack.say(channel, ada, "same"), slack.say(channel, slack.bot_user_id, "an")
    assert adapter.ack(slack.edit(message, "same", attachments=[{"title": "A page"}])).job is None
    assert adapter.ack(slack.edit(message, "same", reply_count=1)).job is None
    assert adapter.ack(slack.edit(own, "an answer")).job is None


def test_names_come_from_the_directory_first(adapter, slack, channel, ada):
    adapter.directory.add([Person(id=ada, name="lovelace")], {"C1": "birds"})
    heard = adapter.mention(channel, ada, "<#C1|> <#C2>", reactions=[{"name": "eyes", "count": 2}]).message
    assert (heard.author.name, heard.text, heard.reactions) == ("lovelace", "#birds #C2", {"eyes": 2})
    assert slack.calls_to("users.info") == []
    assert not heard.is_command
    assert adapter.hear(slack.command(channel, ada, "ask hi")).message.is_command


def test_the_authors_own_team_is_judged(adapter, slack, ada):
    shared, eve = slack.channel(shared=True), slack.user("eve", team_id="T2")
    assert adapter.mention(shared, eve).outside_team == "T2"
    assert adapter.mention(shared, ada, source_team="T2", team="T2").outside_team is None
    assert adapter.mention(shared, eve, user_team=None).outside_team == "T2"
    for user, team in ((eve, "T2"), (ada, None)):
        assert adapter.mention(shared, user, user_team=None, team=None).outside_team == team
        assert adapter.hear(slack.command(shared, user, "ask hi")).outside_team == team
        adapter.tell(adapter.mention(shared, user).destination, "Sure?", [Button("Confirm", "new")])
        assert adapter.hear(slack.click(slack.ephemeral(user)[-1], user)).incoming.outside_team == team


def test_someone_who_cannot_be_looked_up_is_an_outsider_in_shared_channels_only(adapter, slack, channel, ada):
    shared = slack.channel(shared=True)
    slack.scopes.remove("users:read")
    assert adapter.mention(shared, ada, user_team=None, team=None).outside_team == "unknown"
    assert adapter.hear(slack.command(shared, ada, "ask hi")).outside_team == "unknown"
    assert adapter.hear(slack.command(channel, ada, "ask hi")).outside_team is None
    slack.rate_limit("users.info", retry_after=30)
    with pytest.raises(Unavailable):
        adapter.mention(shared, ada, user_team=None, team=None)


def test_the_same_enterprise_is_inside(adapter, slack, channel, ada):
    slack.enterprise_id = "E1"
    for employer, outside in (("E1", None), ("E2", "T2")):
        user = slack.user(team_id="T2", enterprise_user={"enterprise_id": employer})
        assert adapter.mention(channel, user).outside_team == outside
    assert adapter.mention(channel, ada, user_team="E1").outside_team is None


@pytest.mark.parametrize("has_scope", [True, False])
def test_roles_are_user_groups(adapter, slack, channel, ada, has_scope):
    staff, _ = slack.group(ada), slack.group(slack.user("bob"))
    if not has_scope:
        slack.scopes.remove("usergroups:read")
    assert adapter.access(adapter.mention(channel, ada).destination, Settings()).roles() == (
        {staff} if has_scope else set()
    )


def test_an_events_history_ends_at_its_date(adapter, slack, channel, ada):
    asked = adapter.mention(channel, ada, "remind me")
    slack.say(channel, ada, "thanks", asked.message.ts)
    message = asked.message.model_copy(update={"ts": "event-1", "date": now()})
    event = Reminder(channel=asked.channel, message=message, answer_thread=asked.answer_thread, book=channel)
    assert [m.text for m in adapter.history(event.destination, 5)] == ["remind me"]
    assert [m.text for m in adapter.history(event.destination, None)] == ["remind me", "thanks"]


KEYS = st.sampled_from(["type", "text", "elements", "fields", "blocks", "title", "user_id", "fallback"])
LEAVES = st.sampled_from([None, 1, "{x}", "rich_text_section", "user", "link"])
SHAPES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SHAPES)
@pytest.mark.slow
def test_odd_blocks_never_cost_a_message_its_text(odd):
    blocks = [odd, {"elements": [{"type": "rich_text_section", "elements": [odd, {"type": "user"}]}]}]
    assert visible_markup({"text": "hello", "blocks": blocks, "attachments": [odd]}).startswith("hello")
