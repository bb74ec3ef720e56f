"""The bot leaves the floor to people, and does not fall silent on the asker."""

import pytest

from tests.desk.desk import ASKED, FIX, Thread

GUIDE = "# Backups\n\nSnapshots are taken every night at three.\n\n# 备份\n\n快照每天晚上三点创建。\n"
COVERED = "When are the snapshots taken?"


@pytest.fixture
def documented(desk, operate, tmp_path):
    desk.add_document(operate, tmp_path, GUIDE)
    return desk


def unheard(desk, channel, text):
    """Open a post or ask a question that the bot has not heard yet, and have a helper answer it."""
    chat, service = desk.chat, desk.service
    if desk.is_discord and channel == desk.forum:
        post = service.forum_post(desk.ada, text, forum=channel)
        thread = Thread(post, post, service.messages(post)[0])
        desk.bot.runtime.clock.advance(2)
        return thread, service.say(post, desk.hal, FIX)
    question = chat.say(channel, desk.ada, text)
    desk.bot.runtime.clock.advance(2)
    ts = chat.id_of(question)
    where = {"reply_to": question} if desk.is_discord else {"thread_ts": ts}
    return Thread(ts if desk.is_discord else channel, ts, question), chat.say(channel, desk.hal, FIX, **where)


@pytest.mark.parametrize("place", ["forum", "support"])
def test_a_question_that_is_found_late_is_left_to_the_helper_who_has_replied(documented, place):
    desk = documented
    thread, _ = unheard(desk, getattr(desk, place), COVERED)
    desk.bot.runtime.clock.advance(600)
    desk.hear(thread.opening)
    assert (desk.own_in(thread), desk.model.requests()) == ([], [])


def test_a_helper_who_replies_before_the_call_is_not_called_and_their_reply_is_kept(desk):
    desk.model_says("[UNKNOWN]")
    post, reply = unheard(desk, desk.forum, ASKED)
    desk.hear(reply)
    desk.hear(post.opening)
    assert (desk.calls(post), desk.outcomes()) == ([], ["solved"])


def test_a_helpers_own_question_in_a_help_channel_is_for_people(documented):
    thread = documented.open(documented.support, documented.hal, "When are your snapshots taken?")
    assert (documented.own_in(thread), documented.model.requests()) == ([], [])


def test_a_helper_is_not_taken_for_the_author_of_a_post_whose_opening_is_gone(desk):
    post = desk.post(desk.ada, ASKED)
    desk.delete(post.opening)
    desk.say(post, desk.hal, FIX)
    assert len(desk.model.requests()) == 1


def test_a_plain_yes_is_answered_only_if_the_bot_has_asked_something(desk):
    desk.model_says("Are you on Linux?")
    post = desk.post(desk.ada, ASKED)
    desk.model_says("Then delete the lock.")
    for text in "yes", "ok, thanks", "谢谢":
        desk.say(post, desk.ada, text)
        assert (text, len(desk.answers(post))) == (text, 2)


@pytest.mark.parametrize("text", ["快照每天晚上创建吗", "¿snapshots taken every night"])
def test_a_question_needs_no_closing_mark_where_its_language_has_another_sign(documented, text):
    assert len(documented.own_in(documented.open(documented.support, documented.ada, text))) == 1


def test_chatter_that_the_bot_overhears_gets_no_admission(desk):
    desk.configure(ambientChannels=[desk.dev])
    desk.model_says("[UNKNOWN] I could not find that.")
    desk.open(desk.dev, desk.ada, ASKED)
    desk.bot.pass_time(120)
    assert desk.model.requests() and desk.chat.own_in(desk.dev) == []


def test_a_post_is_answered_although_it_names_someone(desk):
    assert len(desk.answers(desk.post(desk.ada, f"I did as <@{desk.bob}> said. {ASKED}"))) == 1
