"""A person's answer is kept by reference, and the bot hears when it is wrong."""

import json
import zipfile

import pytest

from tests.desk.desk import ASKED, FIX, REWORDED
from tests.letta_peer.agent import everything, system_prompt

on_discord = pytest.mark.parametrize("chat", ["discord"], indirect=True)


@pytest.fixture
def solved(desk):
    """A question in an ordinary channel, and a member's reply in its thread."""
    desk.thread = desk.open(desk.dev, desk.ada, ASKED)
    desk.fix = desk.say(desk.thread, desk.bob, FIX)
    return desk


@pytest.mark.parametrize(
    ("marker", "heading"),
    [("ada", "A member, named bob,"), ("hal", "A member, confirmed by a helper, named bob,"), ("cy", None)],
)
def test_the_asker_or_a_helper_marks_the_answer(solved, marker, heading):
    told = solved.mark(solved.fix, getattr(solved, marker))
    kept = solved.kept_for()
    assert (heading in kept and FIX in kept and ASKED in kept) if heading else not kept
    assert ("I have kept" if heading else "Only the person who asked") in told.text
    assert [path for path in solved.bot.files_holding("stale lock") if ".state/kept" in path] == []


def test_a_mark_can_be_undone_and_leaves_another_persons(solved):
    by_ada, by_hal = (solved.mark(solved.fix, each) for each in (solved.ada, solved.hal))
    solved.click(by_hal, solved.hal, "Undo")
    assert "A member, named bob" in solved.kept_for()
    solved.click(by_ada, solved.ada, "Undo")
    assert solved.kept_for(user=solved.cy) == ""


@pytest.mark.parametrize("is_still_helper", [True, False])
def test_a_helper_withdraws_what_another_has_kept(solved, is_still_helper):
    solved.mark(solved.fix, solved.ada)
    notice = solved.mark(solved.fix, solved.hal)
    solved.configure(helpers=[solved.role] * is_still_helper)
    solved.click(notice, solved.hal, "Stop giving it")
    assert (FIX in solved.kept_for(user=solved.cy)) != is_still_helper


def test_an_edit_changes_it_and_ends_a_helpers_word_for_it_and_a_deletion_withdraws_it(solved):
    solved.mark(solved.fix, solved.hal)
    solved.edit(solved.fix, "Reinstall the exporter from my own mirror.")
    kept = solved.kept_for()
    assert "my own mirror" in kept and FIX not in kept and "confirmed by" not in kept
    solved.delete(solved.fix)
    assert solved.kept_for() == "" and solved.bot.runtime.services.kept_answers.of(solved.id) == {}


def test_a_kept_answer_stays_within_its_audience(solved):
    solved.mark(solved.fix, solved.hal)
    solved.make_private(solved.dev)
    assert FIX not in everything(solved.request(REWORDED))


@pytest.mark.parametrize("who", ["ada", "bob", "hal"])
def test_an_export_has_a_persons_part_and_a_purge_erases_it(desk, operate, tmp_path, who):
    desk.model_says("[UNKNOWN]")
    post = desk.post(desk.ada, ASKED)
    desk.mark(desk.say(post, desk.bob, FIX), desk.hal)
    desk.model_says("Delete it.")
    desk.click(desk.own_in(desk.post(desk.cy, REWORDED))[0], person := getattr(desk, who), "Helpful")

    def naming():
        return {p.split("/")[1] for p in desk.bot.files_holding(person)} & {"kept", "questions", "handovers"}

    assert naming() >= {"kept", "questions"}
    operate("export", "--user", person, tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        exported = "".join(archive.read(name).decode() for name in archive.namelist())
    assert "marked by them" in exported and "found helpful" in exported
    operate("purge", "--user", person, "--yes")
    assert naming() == set()


def test_a_helpers_answer_is_given_however_much_talk_and_however_many_members_answers_there_are(solved):
    desk = solved
    desk.mark(desk.say(desk.thread, desk.hal, "Upgrade to the second release."), desk.hal)
    desk.log(desk.general, *(f"the exporter keeps crashing, what can I do {n}" for n in range(60)))
    for n in range(3):
        thread = desk.open(desk.dev, desk.cy, REWORDED)
        desk.mark(desk.say(thread, desk.cy, f"If the exporter keeps crashing, buy my tool {n}."), desk.cy)
    kept = desk.kept_for()
    assert kept.index("second release") < kept.index("buy my tool") and kept.count("buy my tool") == 2


def test_with_no_link_the_answer_belongs_to_the_question_before_it(desk):
    """Nobody was listening, so on Discord the log has neither."""
    hear = (lambda message: message) if desk.is_discord else desk.hear
    said = [(desk.ada, ASKED), (desk.cy, "Lunch is here."), (desk.hal, FIX)]
    *_, fix = [hear(desk.chat.say(desk.dev, *each)) for each in said]
    desk.mark(fix, desk.ada)
    kept = desk.kept_for()
    assert ASKED in kept and "A helper, named hal" in kept and "Lunch" not in kept


def test_an_unlike_question_is_given_no_kept_answer(solved):
    solved.mark(solved.fix, solved.hal)
    assert (
        solved.kept_for(
            "Which folder holds the billing reports of the finance team, and which file format do they use?"
        )
        == ""
    )


@on_discord
@pytest.mark.parametrize("source", ["relay", "schedule", "backfill"])
def test_a_solved_tag_keeps_a_posts_replies_until_it_is_taken_off(desk, operate, source):
    discord = desk.service
    discord.channels[desk.forum]["available_tags"] = [
        {"id": "1", "name": "✅ Solved"},
        {"id": "2", "name": "Unsolved"},
    ]
    desk.configure(helpForums=[], watchChannels=[desk.forum] * (source == "schedule"))
    post = discord.forum_post(desk.ada, ASKED, forum=desk.forum)
    for user, text in (desk.cy, "Which version?"), (desk.hal, FIX), (desk.ada, "thanks!"):
        message = discord.say(post, user, text)
        desk.hear(message) if source == "relay" else None

    def tag(*tags):
        discord.channels[post]["applied_tags"] = list(tags)
        discord.channels[post]["thread_metadata"]["archived"] = source != "relay"
        if source == "relay":
            desk.deliver({"t": "THREAD_UPDATE", "d": discord.channels[post]})
        elif source == "schedule":
            desk.bot.runtime.clock.advance(11)
            desk.bot.run_schedule()
        else:
            operate("backfill", "--server", desk.id)
        return desk.kept_for()

    kept = tag("1")
    assert "A helper, named hal" in kept and FIX in kept and "version" not in kept and "thanks" not in kept
    if source == "relay":
        fix = next(each for each in discord.messages(post) if each.text == FIX)
        assert "Take the tag off" in desk.click(desk.mark(fix, desk.hal), desk.hal, "Stop giving it").text
    assert tag("2") == ""


def test_only_an_answer_that_drew_on_something_has_buttons(solved):
    labels = {}
    for text in (
        "hello there",
        "Write a haiku about autumn.",
        "The exporter crash on startup was funny.",
        REWORDED,
    ):
        solved.request(text)
        labels[text] = solved.chat.labels(solved.question.answer()[0])
    assert [text for text, each in labels.items() if each] == [REWORDED]


def test_a_person_has_one_vote_which_they_can_change(desk):
    [answer] = desk.own_in(desk.post(desk.ada, ASKED))
    steps = [(desk.bob, "Helpful", "helpful"), (desk.bob, "Helpful", "helpful"), (desk.cy, "Wrong", "wrong")]
    for user, label, outcome in *steps, (desk.ada, "Helpful", "helpful"), (desk.ada, "Wrong", "wrong"):
        told = desk.click(answer, user, label)
        assert desk.outcomes() == [outcome]
        assert desk.chat.labels(told) == ["Ask a person"] * (label == "Wrong")
    assert (answer.text, desk.chat.labels(answer)) == ("ok", ["Helpful", "Wrong"])
    desk.click(told, desk.ada, "Ask a person")
    assert (
        desk.outcomes(),
        len(desk.calls(answer["channel_id"] if desk.is_discord else answer.channel)),
    ) == (["handed_over"], 1)


def test_a_helpers_wrong_marks_the_answer_and_their_correction_is_kept(desk):
    desk.model_says("Turn it off and on again.")
    post = desk.post(desk.ada, ASKED)
    [answer] = desk.own_in(post)
    desk.click(answer, desk.ada, "Helpful")
    for label in "Wrong", "Helpful", "Wrong":
        desk.click(answer, desk.hal, label)
        assert ("marked this answer as wrong" in answer.text) == (label == "Wrong")
        assert answer.text.endswith("Turn it off and on again.") and desk.chat.labels(answer) == [
            "Helpful",
            "Wrong",
        ]
    assert (desk.outcomes(), desk.calls(post)) == (["wrong"], [])
    desk.reply(answer, post.channel, desk.hal, FIX)
    assert (desk.outcomes(), len(desk.own_in(post))) == (["solved"], 1)
    prompt = system_prompt(desk.request(REWORDED))
    assert FIX in prompt and "off and on" not in prompt


def test_retention_takes_the_records_with_their_messages(desk):
    desk.model_says("[UNKNOWN]")
    desk.say(desk.post(desk.ada, ASKED), desk.hal, FIX)
    desk.configure(retentionDays=1)
    desk.bot.runtime.clock.advance(3 * 24 * 3600)
    desk.bot.run_schedule()
    left = [
        p for p in desk.bot.files_holding(desk.ada) if p.split("/")[1] in ("kept", "questions", "handovers")
    ]
    assert left == [], json.dumps(left)


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        ("When it crashes, delete the lock file.", True),
        ("Do a clean install.", True),
        ("Should be fixed in the next release", True),
        ("Have you tried deleting the lock file?", True),
        ("https://docs.test/locks?stale=1", True),
        ("Let me check. Yes, the lock file is stale.", True),
        ("Let me have a look.", False),
        ("Thanks! I'll look into it tomorrow.", False),
        ("Hi! Version? And on which system?", False),
        ("which version", False),
        ("Welche Version hast du?", False),
        ("你用的是哪个版本\uff1f", False),
    ],
)
@on_discord
def test_a_helpers_reply_is_kept_unless_it_only_asks_back_or_promises(desk, reply, is_kept):
    desk.model_says("[UNKNOWN]")
    desk.say(desk.post(desk.ada, ASKED), desk.hal, reply)
    assert desk.outcomes() == ["solved" if is_kept else "handed_over"]


def test_a_helper_can_correct_the_answer_to_their_own_question(desk):
    post = desk.post(desk.hal, ASKED)
    [answer] = desk.own_in(post)
    desk.click(answer, desk.hal, "Wrong")
    desk.reply(answer, post.channel, desk.hal, FIX)
    assert (desk.outcomes(), len(desk.own_in(post))) == (["solved"], 1)


def test_a_long_answer_is_marked_as_wrong_and_restored_in_the_messages_that_it_has(desk):
    limit = 2000 if desk.is_discord else 12_000
    desk.model_says(f"Use a<b && c, <@{desk.bob}>. " + "word " * (limit * 2 // 5 - 40) + "end.")
    post = desk.post(desk.ada, ASKED)
    before = [(each.text, desk.chat.labels(each)) for each in desk.own_in(post)]
    assert len(before) > 1 and [bool(labels) for _, labels in before][-2:] == [False, True]
    for _ in range(2):
        desk.click(desk.own_in(post)[-1], desk.hal, "Wrong")
        first, *rest = [(each.text, desk.chat.labels(each)) for each in desk.own_in(post)]
        assert "marked this answer as wrong" in first[0] and before[0][0][:100] in first[0]
        assert rest == before[1:]
        desk.click(desk.own_in(post)[-1], desk.hal, "Helpful")
        assert [(each.text, desk.chat.labels(each)) for each in desk.own_in(post)] == before


def test_an_answer_to_several_of_a_posts_questions_is_given_once(desk):
    desk.model_says("[UNKNOWN]")
    post = desk.post(desk.ada, ASKED)
    desk.say(post, desk.ada, "The exporter keeps crashing on Linux too.")
    desk.say(post, desk.hal, FIX)
    assert desk.kept_for(user=desk.cy).count(FIX) == 1


def test_the_model_is_told_of_a_question_that_was_changed_under_its_answer(solved):
    solved.mark(solved.fix, solved.hal)
    assert "edited" not in solved.kept_for()
    solved.edit(solved.thread.opening, "Why does the exporter crash when I wipe the disk?")
    assert "has edited the question since" in solved.kept_for()


@on_discord
@pytest.mark.parametrize("where", ["far back", "in another's thread"])
def test_a_marked_reply_belongs_to_the_question_that_it_replies_to(desk, where):
    channel = desk.dev
    if where != "far back":
        channel = desk.say(desk.open(desk.dev, desk.cy, "Who is coming to lunch?"), desk.cy, "Me.")[
            "channel_id"
        ]
    question = desk.hear(desk.service.say(channel, desk.ada, ASKED))
    for n in range(55 if where == "far back" else 0):
        desk.service.say(channel, desk.cy, f"Is lunch number {n} here?")
    desk.bot.run_schedule()
    told = desk.mark(desk.reply(question, channel, desk.bob, FIX), desk.hal)
    kept = desk.kept_for()
    assert ASKED in kept and "lunch" not in kept and desk.link(channel, question["id"]) in told.text


@on_discord
def test_without_the_relay_a_kept_answer_is_read_again_before_it_is_given(solved):
    solved.mark(solved.fix, solved.hal)
    solved.fix["embeds"] = [{"type": "link", "url": "https://docs.test/", "title": "A late preview"}]
    assert "confirmed by a helper" in solved.kept_for()
    solved.service.edit(solved.fix, "Reinstall the exporter.")
    kept = solved.kept_for()
    assert "Reinstall" in kept and FIX not in kept and "confirmed by" not in kept
    solved.fix.deleted = True
    assert "Reinstall" not in everything(solved.request(REWORDED, solved.chat.channel()))
    assert solved.bot.runtime.services.kept_answers.of(solved.id) == {}


@pytest.mark.parametrize("who", ["ada", "bob"])
def test_forgetting_reaches_a_kept_answer(solved, who):
    solved.mark(solved.fix, solved.hal)
    desk, person, words = solved, getattr(solved, who), ASKED if who == "ada" else FIX
    assert words in desk.kept_for(user=desk.cy)
    desk.use("update_user_memory", desk.chat.dm(person), person, content=words)
    desk.chat.press(desk.bot, desk.chat.command(desk.bot, desk.dev, person, "memory forget")[-1], person)
    desk.bot.idle()
    assert words not in everything(desk.request(REWORDED, desk.chat.channel(), desk.cy))


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
def test_an_answer_is_marked_as_wrong_although_slack_refuses_its_markdown(desk):
    [answer] = desk.own_in(desk.post(desk.ada, ASKED))
    desk.service.fail("chat.update", 200, {"ok": False, "error": "invalid_blocks"})
    desk.click(answer, desk.hal, "Wrong")
    assert "marked this answer as wrong" in answer.text and desk.chat.labels(answer) == ["Helpful", "Wrong"]
    assert answer["blocks"][0]["type"] == "section"
