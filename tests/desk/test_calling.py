"""The bot admits what it does not know, and calls a person."""

import re

import pytest

from tests.desk.desk import ASKED, FIX, REWORDED, Desk
from tests.letta_peer.agent import everything, system_prompt

GUIDE = "# Backups\n\nSnapshots are taken every night at three. Set `snapshot_hour` to move them.\n"
COVERED = "When are the snapshots taken?"
ADMITS = "[UNKNOWN] I could not find that."


@pytest.fixture
def documented(desk, operate, tmp_path):
    desk.add_document(operate, tmp_path, GUIDE)
    return desk


@pytest.mark.both_agents
def test_a_question_needs_a_person_only_once(desk, gaps):
    desk.model_says(ADMITS)
    post = desk.post(desk.ada, ASKED)
    [answer], [call] = desk.answers(post), desk.calls(post)
    assert (answer.text, desk.chat.labels(answer)) == ("I could not find that.", [])
    assert desk.pinged(call) == [desk.role] and ASKED in desk.shown(call)
    assert re.search(rf"<http[^ >]*{post.channel}", desk.shown(call))
    assert desk.outcomes() == ["handed_over"]

    desk.say(post, desk.hal, "Which version is that?")
    assert desk.outcomes() == ["handed_over"]
    [gap] = gaps()
    [listed] = gap["questions"]
    assert (gap["subject"], gap["count"], listed["outcome"]) == (ASKED, 1, "handed_over")
    assert ASKED in listed["text"] and desk.link(post.channel, post.root) in listed["link"]
    fix = desk.say(post, desk.hal, FIX)
    assert (desk.outcomes(), len(desk.model.requests())) == (["solved"], 1)

    desk.model_says("Delete the lock file.")
    again = desk.post(desk.bob, REWORDED)
    prompt = system_prompt(desk.model.requests()[-1])
    assert "A helper, named hal, answered on 20" in prompt and prompt.count(FIX) == 1
    assert desk.link(post.channel, desk.chat.id_of(fix)) in prompt
    [answer] = desk.own_in(again)
    assert desk.link(post.channel, desk.chat.id_of(fix)) in answer.text
    assert desk.chat.labels(answer) == ["Helpful", "Wrong"]
    assert (desk.outcomes(), gaps()) == (["solved", "answered"], [])


@pytest.mark.parametrize("trouble", ["budget", "model", "empty"])
def test_a_post_that_cannot_be_answered_calls_the_helpers(desk, trouble):
    if trouble == "budget":
        desk.configure(dailyTokenBudget=1)
        desk.request("hello")
    desk.model.follow(otherwise={"status": 400} if trouble == "model" else {"say": " "})
    post = desk.post(desk.bob, ASKED)
    assert [each.text[:5] for each in desk.answers(post)] == ["Sorry"]
    assert (len(desk.calls(post)), desk.outcomes()) == (1, ["handed_over"])


def test_an_empty_answer_counts_as_failed(documented):
    documented.model_says(" ")
    documented.request(COVERED)
    record = documented.bot.context(documented.chat.folder(documented.general))[-1]["record"]
    assert (documented.outcomes(), record["fault"]) == (["failed"], "EmptyAnswer")


def test_with_no_helpers_the_admins_are_called_and_nobody_whom_a_text_names(desk):
    desk.configure(helpers=["S0OTHERPLATFORM" if desk.is_discord else "123"], admins=[desk.cy])
    desk.model_says(f"[UNKNOWN] Ask <@{desk.bob}> or @everyone.")
    post = desk.post(desk.ada, "`@everyone` <!here> why?")
    assert [desk.pinged(each) for each in desk.own_in(post)] == [[], [desk.cy]]


def test_one_call_serves_a_post_and_one_person_gets_three_an_hour(desk):
    desk.model_says(ADMITS)
    posts = [desk.post(desk.ada, f"Why does step {n} fail?") for n in range(4)]
    desk.say(posts[0], desk.ada, "And what about the second step?")
    assert [len(desk.calls(each)) for each in posts] == [1, 1, 1, 0]
    later = desk.own_in(posts[3])[-1]
    assert "at most 3 times an hour" in desk.shown(later)
    assert "at most 3" in desk.click(later, desk.ada, "Ask a person").text
    assert len(desk.calls(desk.post(desk.bob, ASKED))) == 1


def test_elsewhere_the_asker_clicks_and_is_offered_the_nearest_pages(documented):
    desk = documented
    desk.model_says("**[UNKNOWN]**")
    desk.request("Are snapshots encrypted every night?")
    [answer] = desk.question.answer()
    assert answer.text.startswith("I do not know") and "https://docs.test/guide" in answer.text
    assert not any("UNKNOWN" in str(each.body) for each in desk.service.calls)
    assert (desk.calls(desk.general), desk.outcomes()) == ([], ["unknown"])
    assert "Only the person who asked" in desk.click(answer, desk.bob, "Ask a person").text
    assert "I have called" in desk.click(answer, desk.ada, "Ask a person").text
    assert "already" in desk.click(answer, desk.ada, "Ask a person").text
    [call] = desk.calls(desk.general)
    assert desk.chat.labels(answer) == ["Ask a person"]

    desk.reply(call, desk.general, desk.bob if desk.is_discord else desk.hal, "Which ones?")
    asked = len(desk.model.requests())
    desk.reply(call, desk.general, desk.hal, "Snapshots are encrypted with the server's key.")
    assert (desk.outcomes()[0], len(desk.model.requests())) == ("solved", asked)
    assert "the server's key" in desk.kept_for("Are the snapshots encrypted?", channel=desk.dev, user=desk.cy)


@pytest.mark.parametrize("where", ["private", "dm", "dm with no help channel"])
def test_nothing_private_is_passed_on_before_its_asker_has_seen_the_text(desk, where):
    desk.configure(**({"helpChannels": [], "admins": [desk.cy]} if "no help" in where else {}))
    desk.model_says(ADMITS)
    secret = "Why was my invoice 4711 refused?"
    desk.request(
        secret, *([] if where == "private" else [desk.chat.dm(desk.ada)]), private=where == "private"
    )
    places = {"private": desk.general, "dm": desk.support, "dm with no help channel": desk.chat.dm(desk.cy)}

    def passed_on():
        return {
            name: [m for m in desk.chat.own_in(each) if secret in desk.shown(m)]
            for name, each in places.items()
        }

    preview = desk.click(desk.question.answer()[-1], desk.ada, "Ask a person")
    assert secret in preview.text and not any(passed_on().values())
    desk.click(preview, desk.ada, "Confirm")
    assert {name: len(each) for name, each in passed_on().items() if each} == {where: 1}
    assert secret not in everything(desk.request("Which invoice was refused?", places["private"], desk.bob))


@pytest.mark.parametrize("has_help_channel", [True, False])
def test_a_members_dm_calls_the_people_who_are_set_for_their_server(desk, has_help_channel):
    own = {"helpers": [desk.role], "admins": [desk.cy], "helpChannels": [desk.support] * has_help_channel}
    desk.configure(helpers=[], helpChannels=[], servers={desk.id: own}, dmServer=desk.id)
    desk.model_says(ADMITS)
    desk.request(ASKED, desk.chat.dm(desk.ada))
    preview = desk.click(desk.question.answer()[-1], desk.ada, "Ask a person")
    desk.click(preview, desk.ada, "Confirm")
    [call] = desk.chat.own_in(desk.support if has_help_channel else desk.chat.dm(desk.cy))
    assert ASKED in desk.shown(call)

    if desk.is_discord:
        desk.service.absent.add((desk.id, desk.bob))
        desk.request(ASKED, desk.chat.dm(desk.bob), desk.bob)
        assert desk.chat.labels(desk.question.answer()[-1]) == []


def test_talk_does_not_read_the_waiting_questions_again(desk, monkeypatch):
    desk.model_says(ADMITS)
    post = desk.post(desk.ada, ASKED)
    desk.say(post, desk.bob, "Same here.")
    store, read = desk.bot.runtime.store, []
    monkeypatch.setattr(store, "read", lambda path, *a, real=store.read: read.append(path) or real(path, *a))
    desk.say(desk.open(desk.dev, desk.bob, "Nice weather."), desk.cy, "It is.")
    assert read and [path for path in read if "handovers" in path] == []


def test_the_author_is_answered_with_no_mention_until_a_helper_joins(desk):
    post = desk.post(desk.ada, ASKED)
    said = [
        (desk.ada, "It is on Linux.", 2),
        (desk.ada, "thanks!", 2),
        (desk.bob, "Is it the nightly build?", 2),
        (desk.ada, "It is the stable build.", 3),
        (desk.hal, "Let me have a look at the logs.", 3),
        (desk.ada, "Where are the logs?", 3),
        (desk.ada, f"<@{desk.chat.bot_id}> where are they?", 4),
        (desk.ada, "And on a Mac?", 5),
    ]
    for user, text, answers in said:
        desk.say(post, user, text)
        assert (text, len(desk.answers(post))) == (text, answers)
    first, last = (system_prompt(desk.model.requests()[each]) for each in (0, -1))
    assert "community's help forum" in first and "Helpers, whose" not in first
    assert f"Helpers, whose word counts above a member's: hal (id {desk.hal})." in last


@pytest.mark.parametrize(
    "text",
    [
        "Snapshots are taken every night, which is nice.",
        "See https://docs.test/snapshots?taken=night for the snapshots.",
        "Does anyone know a good recipe for plum dumplings?",
        "thanks?",
    ],
)
def test_in_a_help_channel_what_is_no_question_or_has_no_grounds_costs_no_call(documented, text):
    thread = documented.open(documented.support, documented.ada, text)
    assert (documented.own_in(thread), documented.model.requests()) == ([], [])
    assert documented.outcomes() == ["unknown"] * ("dumplings" in text)
    assert len(documented.bot.lines(documented.chat.folder(documented.support))) == 1


@pytest.mark.parametrize("step", [{"say": ADMITS}, {"status": 400}, {"say": "At three", "finish": "length"}])
def test_in_a_help_channel_the_bot_is_silent_unless_it_is_sure(documented, step):
    desk = documented
    desk.model.follow(otherwise=step)
    thread = desk.open(desk.support, desk.ada, COVERED)
    assert desk.model.requests() and desk.chat.own_in(desk.support) == []
    assert not (desk.is_discord and thread.channel in desk.service.channels), "a thread was opened"
    assert desk.outcomes() == ["unknown" if step == {"say": ADMITS} else "failed"]


def test_in_a_help_channel_a_sure_answer_comes_in_a_thread_that_goes_on(documented):
    desk = documented
    desk.open(desk.support, desk.bob, "I had porridge today.")
    desk.model_says("Every night at three.")
    thread = desk.open(desk.support, desk.ada, COVERED)
    [answer], [request] = desk.own_in(thread), desk.model.requests()
    assert answer.text.startswith("Every night at three.") and "https://docs.test/guide" in answer.text
    assert "porridge" not in everything(request) and not request.get("tools")
    desk.bot.run_schedule()
    desk.say(thread, desk.ada, "And how do I move them?")
    assert len(desk.own_in(thread)) == 2
    assert everything(desk.model.requests()[-1]).count("Every night at three.") == 1
    desk.click(answer, desk.bob, "Helpful")
    assert desk.outcomes() == ["helpful", "answered"]
    assert "Documents" in desk.chat.why(desk.bot, answer, desk.ada)


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_without_the_relay_the_sweep_finds_questions_and_helpers_replies(desk):
    desk.model_says(ADMITS)
    post = desk.service.forum_post(desk.ada, ASKED, forum=desk.forum)
    desk.bot.run_schedule()
    desk.service.say(post, desk.hal, FIX)
    desk.bot.run_schedule()
    desk.model_says("Delete the lock.")
    asked = desk.service.say(desk.support, desk.bob, REWORDED)
    desk.bot.run_schedule()
    assert [each.text[:16] for each in desk.chat.own_in(asked["id"])] == ["Delete the lock."]


@pytest.mark.parametrize(
    ("verdict", "in_forum", "elsewhere"),
    [
        ('{"answered": true}', "ok", "ok"),
        ('{"other": false, "answered": false}', "I do not know", "I do not know"),
        ('{"other": true, "answered": false}', "I do not know", "ok"),
        ("At three.", "ok", "ok"),
    ],
)
def test_a_small_model_is_asked_for_its_verdict_and_is_offered_no_marker(
    documented, verdict, in_forum, elsewhere
):
    desk = documented
    desk.configure(modelProfile="small")
    desk.model.follow(verdict=verdict)
    assert desk.answers(desk.post(desk.ada, COVERED))[0].text.startswith(in_forum)
    desk.request(COVERED)
    assert desk.question.texts[0].startswith(elsewhere)
    assert "UNKNOWN" not in everything(desk.model.requests())


def test_a_slash_command_goes_round_the_loop(desk):
    desk.model_says(ADMITS)
    asked = desk.chat.send(desk.bot, desk.chat.command_question(desk.general, desk.ada, ASKED))
    desk.bot.idle()
    desk.click(asked.answer()[-1], desk.ada, "Ask a person")
    [call] = desk.calls(desk.general)
    desk.reply(call, desk.general, desk.hal, FIX)
    assert (desk.outcomes(), len(desk.model.requests())) == (["solved"], 1)
    assert FIX in desk.kept_for(channel=desk.dev, user=desk.cy)


def test_the_loop_works_in_a_bucket(chat, letta, start, quick_bucket):
    desk = Desk(chat, start(SCRUBJAY_WORKSPACE=quick_bucket.env["SCRUBJAY_WORKSPACE"]), letta)
    desk.model_says(ADMITS)
    post = desk.post(desk.ada, ASKED)
    desk.say(post, desk.hal, FIX)
    assert (len(desk.calls(post)), desk.outcomes()) == (1, ["solved"])
    assert FIX in desk.kept_for(user=desk.cy)


def test_a_small_model_answers_only_from_something_close(documented):
    desk, loose = documented, "Are snapshots encrypted every day with the billing team's customer keys?"
    desk.configure(modelProfile="small")
    assert desk.answers(desk.post(desk.ada, loose))[0].text.startswith("I do not know")
    assert desk.model.requests() == []
    desk.request(loose, user=desk.bob)
    assert desk.question.texts[0].startswith("I do not know") and len(desk.model.requests()) == 1
    desk.hear(desk.chat.say(desk.dev, desk.hal, "Snapshots are encrypted with the billing team's keys."))
    desk.request(loose, desk.dev, desk.cy)
    assert desk.question.texts[0].startswith("ok")
