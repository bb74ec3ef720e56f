"""An answer grows on Slack, natively where it can, and always ends whole, once and in order."""

import pytest

from scrubjay.core.chat import Reminder
from scrubjay.core.commands import Button
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.platforms.platform import Piece, RateLimited
from scrubjay.platforms.slack import streaming
from tests.standins.slack_api import error

STREAM_CALLS = ["chat.startStream", "chat.appendStream", "chat.stopStream", "chat.update"]


class Answer(LiveReply):
    """The real LiveReply, without waiting for its pace."""

    def __init__(self, adapter, incoming, posted=(), resumed=False):
        self.surface = adapter.surface(incoming.destination)
        super().__init__(
            self.surface,
            list(posted),
            save=list,
            guard=lambda: None,
            resumed=resumed,
            clock=adapter.api.clock,
        )

    def grow(self, *texts):
        for text in texts:
            self._next_update = self._started = -1e9
            self.update(lambda text=text: text)
        return self


@pytest.fixture
def asked(adapter, channel, ada):
    return adapter.mention(channel, ada)


@pytest.fixture
def answer(adapter, asked):
    return Answer(adapter, asked)


@pytest.fixture
def shown(slack, channel):
    return lambda: [message.text for message in slack.bot_messages(channel)]


@pytest.fixture
def ended(slack, channel, shown):
    def texts():
        assert not slack.streams
        assert not slack.statuses
        assert not any(map(slack.buttons, slack.bot_messages(channel)))
        return shown()

    return texts


def writes(slack):
    return [call.path[1:] for call in slack.calls_to("/chat")]


def test_a_thread_shows_a_status_and_then_a_stream(slack, answer, shown, ended):
    answer.signal_busy()
    answer.grow("")
    assert (list(slack.statuses.values()), shown()) == (["is thinking…"], [])
    answer.grow("One")
    assert shown() == ["One"]
    answer.grow("One two")
    assert shown() == ["One two"]
    answer.finish("One two three")
    assert (ended(), writes(slack)) == (["One two three"], STREAM_CALLS)


@pytest.mark.parametrize(("grown", "whole"), [(["One"], "One two"), ([], "One two"), ([], "")])
def test_an_agent_apps_status_needs_no_deprecated_method_and_ends_with_the_turn(slack, answer, grown, whole):
    slack.is_agent = True
    answer.signal_busy()
    assert list(slack.sessions.values()) == ["processing"]
    answer.grow("", *grown).finish(whole)
    assert (list(slack.sessions.values()), slack.calls_to("/assistant")) == (["active"], [])


def test_a_status_that_a_dead_worker_left_is_cleared_through_a_passing_fault(slack, adapter, asked, answer):
    slack.is_agent = True
    answer.signal_busy()
    slack.fail("setStatus", 503)
    Answer(adapter, asked, resumed=True).finish("Sorry")
    assert list(slack.sessions.values()) == ["active"]


def test_an_app_that_is_no_agent_is_refused_once(slack, adapter, channel, ada):
    for _ in range(2):
        Answer(adapter, adapter.mention(channel, ada)).grow("", "One").finish("One two")
    assert len(slack.calls_to("/agents")) == 1


def test_a_slow_start_still_ends_in_a_stream(slack, answer):
    answer.grow("", "One")
    assert writes(slack) == ["chat.startStream"]


@pytest.mark.parametrize("final", ["Sorry.", ""])
def test_a_stream_that_has_only_its_placeholder_ends_with_the_turn(slack, answer, ended, final):
    slack.has_old_status = False
    answer.grow("").finish(final)
    assert (writes(slack)[0], ended()) == ("chat.startStream", [final] if final else [])


def test_without_a_status_or_a_stream_there_is_a_placeholder(slack, answer, shown, ended):
    slack.has_old_status = False
    slack.fail("startStream", 200, {"ok": False, "error": "channel_type_not_supported"})
    answer.signal_busy()
    answer.grow("")
    assert shown() == ["_Thinking…_"]
    answer.grow("One").finish("One two")
    assert ended() == ["One two"]


@pytest.mark.parametrize("in_thread", [True, False])
def test_a_running_answer_has_a_stop_button(adapter, slack, ada, in_thread):
    asked = adapter.mention(slack.channel() if in_thread else slack.im(ada), ada)
    answer = Answer(adapter, asked).grow("One", "One two")
    (message,) = slack.bot_messages(asked.channel.id)
    stop = adapter.hear(slack.click(message, ada))
    assert (stop.name, stop.target) == ("stop", asked.message.ts)
    assert stop.incoming.conversation == asked.conversation
    adapter.tell(stop.incoming.destination, "Stopping.")
    answer.finish("One two")
    assert (message.text, slack.buttons(message)) == ("One two", [])
    assert [m.text for m in slack.ephemeral(ada)] == ["Stopping."]


@pytest.mark.parametrize("streamed", [[], ["One", "One two"], ["word " * 3000]])
@pytest.mark.parametrize("final", ["Sorry.", ""])
def test_the_final_text_need_not_extend_the_stream(answer, ended, streamed, final):
    answer.signal_busy()
    answer.grow(*streamed).finish(final)
    assert ended() == ([final] if final else [])


def test_a_stream_that_slack_closes_still_ends_whole(slack, answer, shown, ended):
    answer.grow("part one")
    slack.streams.clear()
    answer.grow("part one, part")
    assert shown() == ["part one, part"]
    answer.finish("part one, part two")
    assert ended() == ["part one, part two"]


@pytest.mark.parametrize("method", STREAM_CALLS)
@pytest.mark.parametrize("took_effect", [True, False])
def test_a_lost_reply_neither_repeats_nor_drops_text(slack, answer, channel, ended, method, took_effect):
    slack.fail(method, None, after=took_effect)
    answer.grow("a", "a b", "a b c").finish("a b c d")
    assert ended() == ["a b c d"]
    assert all("a b c d".startswith(version.text) for version in slack.bot_messages(channel)[0].versions)


@pytest.mark.parametrize("was_saved", [True, False])
@pytest.mark.parametrize("final", ["One two three", ""])
def test_another_worker_ends_a_stream_that_a_crash_left_open(adapter, asked, answer, ended, was_saved, final):
    saved = answer.grow("One", "One two").posted if was_saved else []
    Answer(adapter, asked, saved, resumed=True).finish(final)
    assert ended() == ([final] if final else [])


@pytest.mark.parametrize("refusal", ["unknown_method", "ratelimited"])
def test_a_refused_start_falls_back_at_once_and_is_remembered(adapter, slack, asked, shown, ended, refusal):
    status = 429 if refusal == "ratelimited" else 200
    slack.fail("startStream", status, {"ok": False, "error": refusal}, {"Retry-After": "30"})
    for number in range(2):
        answer = Answer(adapter, asked).grow("One")
        assert shown()[number] == "One"
        answer.finish("One two")
    assert (ended(), writes(slack).count("chat.startStream")) == (["One two"] * 2, 1)


@pytest.mark.parametrize("in_thread", [True, False])
@pytest.mark.parametrize("refusal", ["block_mismatch", "no_permission"])
def test_a_message_that_cannot_be_edited_is_replaced_once(adapter, slack, ada, in_thread, refusal):
    asked = adapter.mention(slack.channel() if in_thread else slack.im(ada), ada)
    slack.fail("chat.update", 200, {"ok": False, "error": refusal}, times=None)
    Answer(adapter, asked).grow("One", "Two", "Three").finish("Sorry.")
    first, last = slack.bot_messages(asked.channel.id, deleted=True)
    assert (first.deleted, last.deleted, last.text, slack.buttons(last)) == (True, False, "Sorry.", [])


@pytest.mark.parametrize("streamed", [[], ["**Hi** <!here> "], ["word " * 3000]])
def test_markdown_that_slack_refuses_arrives_whole_as_plain_text(slack, answer, ended, monkeypatch, streamed):
    def text_only(call, given, checked=slack._checked):
        if given.get("blocks") or "markdown_text" in given:
            raise error("invalid_blocks")
        return checked(call, given)

    monkeypatch.setattr(slack, "_checked", text_only)
    answer.grow(*streamed).finish("**Hi** <!here> " + "word " * 3000)
    assert " ".join(ended()).split() == ["*Hi*", "&lt;!here&gt;", *["word"] * 3000]


@pytest.mark.parametrize(
    ("method", "refusal"), [("chat.postMessage", "rate_limited"), ("chat.update", "update_failed")]
)
def test_a_passing_fault_with_status_200_is_tried_again(slack, answer, channel, ended, method, refusal):
    slack.fail(method, 200, {"ok": False, "error": refusal})
    answer.grow(*["One"] * (method == "chat.update")).finish("One two")
    assert (ended(), len(slack.bot_messages(channel, deleted=True))) == (["One two"], 1)


def test_an_edited_answer_is_read_back_whole(adapter, answer, asked, channel, ada):
    answer.grow("acorn").finish("acorn " * 99 + "oak")
    later = adapter.mention(channel, ada, thread_ts=asked.message.ts)
    assert adapter.history(later.destination, None)[-1].text == "acorn " * 99 + "oak"


@pytest.mark.parametrize("refusal", ["invalid_blocks", "user_not_in_channel"])
def test_a_refused_notice_arrives_without_its_button_or_as_a_dm(adapter, slack, asked, ada, refusal):
    slack.fail("postEphemeral", 200, {"ok": False, "error": refusal})
    adapter.tell(asked.destination, "Sure?", [Button("Confirm", "new")])
    assert [m.text for m in slack.ephemeral(ada) + slack.bot_messages(slack.im(ada))] == ["Sure?"]


def test_long_code_rolls_over_into_a_new_stream(slack, answer, ended):
    lines = [f"acorn_{number} = cache({number})\n" for number in range(800)]
    answer.grow(*("```python\n" + "".join(lines[:count]) for count in range(100, 801, 100)))
    answer.finish("```python\n" + "".join(lines) + "```")
    bodies = [text.removeprefix("```python\n").removesuffix("```") for text in ended()]
    assert "".join(bodies) == "".join(lines)
    assert [writes(slack).count(method) for method in ("chat.startStream", "chat.update")] == [2, 2]


def test_an_old_stream_hands_over_between_blocks(slack, answer, ended, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(streaming, "STREAM_SECONDS", 0)
        answer.grow("Intro")
    answer.grow("Intro.\n\n```\na\n\nb", "Intro.\n\n```\na\n\nb\nc")
    assert [ts for _, ts in slack.streams] == [answer.posted[1].ts]
    answer.finish("Intro.\n\n```\na\n\nb\nc\n```")
    assert ended() == ["Intro.\n\n", "```\na\n\nb\nc\n```"]


def test_a_ping_is_not_assembled_across_appends(slack, answer, shown):
    text = "a <!channel> <@U1> <!DOCTYPE html> <https://example.com?a&b>"
    answer.grow(*(text[:end] for end in range(1, len(text) + 1)))
    assert shown() == ["a &lt;!channel> &lt;@U1> <!DOCTYPE html> <https://example.com?a&b>"]
    assert "chat.update" not in writes(slack)


def test_a_mention_is_held_back_until_it_can_be_streamed_as_a_name(slack, answer, shown, ada):
    text = f"Ask <@{ada}|x> now"
    answer.grow(*(text[:end] for end in range(1, len(text) + 1)))
    assert shown() == ["Ask @ada now"] and "chat.update" not in writes(slack)


def test_answers_share_the_edit_budget_and_final_edits_go_first(adapter, slack):
    people = [slack.user() for _ in range(8)]
    answers = [Answer(adapter, adapter.mention(slack.im(user), user)).grow("One") for user in people]
    pace = answers[0].surface.pace()
    assert len(answers) * 60 / pace <= 30
    slack.rate_limit("chat.update", retry_after=1)
    answers[0].grow("One two")
    assert answers[0].surface.pace() == 2 * pace
    for answer in answers[1:]:
        answer.finish("One two three")
    with pytest.raises(RateLimited, match="kept for finished answers"):
        answers[0].surface.edit(
            answers[0].posted[0], answers[0].surface.lay_out(Piece(text="One two", running=True))[0]
        )
    answers[0].finish("One two three")
    assert [m.text for user in people for m in slack.bot_messages(slack.im(user))] == ["One two three"] * 8


def test_ask_private_after_a_mention_is_answered_ephemerally(adapter, slack, channel, ada, shown):
    for thread in (None, slack.say(channel, ada, "root")["ts"]):
        asked = adapter.mention(channel, ada, "Ask  PRIVATE what now?", thread_ts=thread)
        assert (asked.private, asked.message.text) == (True, "what now?")
        Answer(adapter, asked).grow("# Rest").finish("# Rest")
        assert (slack.ephemeral(ada)[-1].text, slack.ephemeral(ada)[-1]["thread_ts"]) == ("*Rest*", thread)
    assert shown() == []


def test_a_private_event_is_answered_in_a_dm(adapter, slack, asked, ada, shown):
    event = Reminder(**dict(asked) | {"private": True, "book": "any"})
    Answer(adapter, event).grow("Time")
    Answer(adapter, event, resumed=True).finish("Time for tea")
    assert [(m.text, m.get("thread_ts")) for m in slack.bot_messages(slack.im(ada))] == [
        ("Time for tea", None)
    ]
    assert shown() == []
