"""The report of gaps: what it groups, what closes a gap, and what it may not show."""

import pytest
from playwright.sync_api import expect

from scrubjay.memory.desk.subjects import Subjects
from tests.browser import HOSTILE, PHONE, browser, is_too_wide, watched_page  # noqa: F401
from tests.desk.desk import ASKED, FIX, REWORDED
from tests.review.console import console_on
from tests.standins.embeddings import Embeddings

REFUND, SNAPSHOTS = "Is there a refund for yearly plans?", "When are the snapshots taken?"
BACKUPS = "# Backups\n\nSnapshots are taken every night at three.\n"
SECRET = "Is the merger with Initech signed?"


@pytest.fixture
def desk(desk):
    desk.model_says("[UNKNOWN] I could not find that.")
    return desk


def subjects(groups):
    return [(each["subject"], each["count"]) for each in groups]


def test_like_questions_are_one_gap_which_an_answer_to_any_of_them_closes(desk, gaps, operate):
    desk.post(desk.ada, REFUND)
    post = desk.post(desk.ada, ASKED)
    desk.request(REWORDED, user=desk.bob)
    assert subjects(found := gaps()) == [(ASKED, 2), (REFUND, 1)]
    assert [each["outcome"] for each in found[0]["questions"]] == ["unknown", "handed_over"]
    assert f"2 questions: {ASKED}\n" in operate("gaps", "--server", desk.id)

    fix = desk.say(post, desk.hal, FIX)
    assert subjects(gaps()) == [(REFUND, 1)]
    # The bot had that answer this time, and still did not know.
    desk.request(later := "Why would the exporter crash?", user=desk.cy)
    assert subjects(gaps()) == [(later, 1), (REFUND, 1)]
    desk.delete(fix)
    assert subjects(gaps()) == [(ASKED, 3), (REFUND, 1)]


def test_a_solved_post_closes_its_follow_ups(desk, gaps):
    post = desk.post(desk.ada, ASKED)
    desk.say(post, desk.ada, "Could it be my firewall?")
    assert len(gaps()) == 2
    desk.mark(desk.say(post, desk.bob, FIX), desk.ada)
    assert gaps() == []


def test_documents_close_a_gap_only_by_coming_closer(desk, gaps, operate, tmp_path):
    desk.add_document(operate, tmp_path, BACKUPS)
    desk.post(desk.ada, REFUND)
    desk.model_says("At noon.")
    [answer] = desk.answers(desk.post(desk.bob, SNAPSHOTS))
    assert subjects(gaps()) == [(REFUND, 1)]
    desk.click(answer, desk.bob, "Wrong")
    assert subjects(gaps()) == [(SNAPSHOTS, 1), (REFUND, 1)]

    desk.add_document(operate, tmp_path, f"{BACKUPS}\n# Billing\n\nYearly plans have a refund for a month.\n")
    assert subjects(gaps()) == [(SNAPSHOTS, 1)]
    desk.add_document(operate, tmp_path, BACKUPS)
    assert len(gaps()) == 2


def test_questions_are_read_as_they_stand(desk, gaps, operate):
    edited, deleted = (desk.open(desk.support, desk.ada, text) for text in (ASKED, REFUND))
    desk.post(desk.bob, SNAPSHOTS)
    post = desk.post(desk.cy, SECRET)
    assert len(gaps()) == 4
    desk.edit(edited.opening, "Why is the importer slow?")
    desk.delete(deleted.opening)
    operate("purge", "--user", desk.bob, "--yes")
    if desk.is_discord:
        del desk.service.channels[post.channel]
    else:
        desk.delete(post.opening)
    assert subjects(gaps()) == [("Why is the importer slow?", 1)]
    assert "Not shown" not in operate("gaps", "--server", desk.id)


def test_since_leaves_out_older_questions(desk, gaps, scrubjay):
    desk.hear(desk.chat.say(desk.support, desk.ada, REFUND, age=3 * 3600))
    desk.post(desk.ada, ASKED)
    assert (len(gaps()), subjects(gaps("--since", "2h"))) == (2, [(ASKED, 1)])
    assert "--since takes" in scrubjay("gaps", "--server", desk.id, "--since", "soon", exits=1).stderr


def test_what_is_private_is_only_counted_and_changes_nothing_in_the_console(desk, gaps, operate, tmp_path):
    desk.post(desk.ada, ASKED)
    with console_on(tmp_path, desk.bot.env) as console:
        before = console.get("gaps")
        desk.request(SECRET, private=True)
        desk.request(SECRET, desk.dev)
        solved = desk.open(desk.dev, desk.bob, REWORDED)
        desk.mark(desk.reply(solved.opening, desk.dev, desk.hal, FIX), desk.hal)
        assert subjects(gaps()) == [(SECRET, 1)]

        desk.make_private(desk.dev)
        assert subjects(gaps()) == [(ASKED, 1)]
        assert "Not shown: 2 questions" in operate("gaps", "--server", desk.id)
        assert console.get("gaps") == before
        [server] = console.get("gaps", private="true")["servers"]
    assert (server["private"], sum(server["outcomes"]["Still open"])) == (2, 2)
    assert "Initech" not in str(server)


def test_without_a_token_nothing_is_shown(desk, scrubjay):
    desk.post(desk.ada, ASKED)
    env = {"SCRUBJAY_WORKSPACE": str(desk.bot.workspace)}
    assert "Set the bot's token" in scrubjay("gaps", "--server", desk.id, env=env, exits=1).stderr


def test_a_platform_that_refuses_is_not_taken_for_no_gaps(desk, scrubjay):
    desk.post(desk.ada, ASKED)
    desk.service.fail(r"GET /guilds/\d+/channels|conversations.(list|info)", 403, times=None)
    result = scrubjay("gaps", "--server", desk.id, env=desk.bot.env, exits=1)
    assert "lists no public channel" in result.stderr and not result.stdout


def test_an_id_of_no_server_that_the_bot_is_in_gets_a_warning(desk, scrubjay, tmp_path):
    (tmp_path / "faq.md").write_text("Refunds take a week.")
    (tmp_path / "questions.csv").write_text("question\nAny refunds?")
    wrong = desk.forum if desk.is_discord else "T0123456789"
    commands = "gaps", "knowledge add faq.md", "memory add Quiz", "eval questions.csv --no-model"
    for words in map(str.split, commands):
        warning = scrubjay(*words, "--server", wrong, env=desk.bot.env).stderr
        assert f"not in the server {wrong}. The bot is in: {desk.id} (Aviary)." in warning
        assert "not in the server" not in scrubjay(*words, "--server", desk.id, env=desk.bot.env).stderr


def test_a_questions_lines_are_shown_apart(desk, operate):
    desk.request("Exporter crash\n\nWhy is that?")
    assert "  Exporter crash / Why is that?  " in operate("gaps", "--server", desk.id)


def test_embeddings_join_questions_that_share_no_word(desk, gaps):
    for text in "Puppy price?", "Dog cost?", REFUND:
        desk.post(desk.ada, text)
    with Embeddings() as model:
        assert [[each["count"] for each in gaps(**env)] for env in ({}, model.env)] == [[1, 1, 1], [2, 1]]
        assert len(gaps(**model.env | {"SCRUBJAY_EMBED_KEY": "wrong"})) == 3


@pytest.mark.parametrize(
    ("texts", "groups"),
    [
        (["How do I reset my password?", "How do I reset my router?", "Password reset?"], [[0, 2], [1]]),
        (["Wie kann ich den Drucker einrichten?", "Wie kann ich den Vertrag kündigen?"], [[0], [1]]),
        (["alpha beta", "alpha beta gamma delta", "gamma delta"], [[0, 1], [2]]),
        (
            ["Exporter crash: laptop, battery, Linux", "Exporter crash after upgrading Windows drivers"],
            [[0, 1]],
        ),
        (["", "?", "???"], [[0], [1], [2]]),
    ],
)
def test_grouping(texts, groups):
    assert Subjects(texts, texts, None).groups(range(len(texts))) == groups


def test_a_word_that_every_question_has_joins_none():
    texts = ["Acme Cloud billing?", "Acme Cloud login?"]
    others = [f"Acme Cloud topic{number}" for number in range(300)]
    assert [len(Subjects(texts, corpus, None).groups([0, 1])) for corpus in (texts, others)] == [1, 2]


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_the_console_charts_outcomes_and_lists_gaps_on_a_phone(desk, browser, tmp_path):  # noqa: F811
    desk.post(desk.ada, ASKED)
    post = desk.post(desk.bob, REWORDED)
    desk.request(hostile := f"{HOSTILE}{'x' * 200}?")
    desk.request(SECRET, private=True)
    desk.model_says("At three.")
    desk.post(desk.cy, SNAPSHOTS)
    with (
        console_on(tmp_path, desk.bot.env) as console,
        watched_page(browser, console.origin, f"{console.path}#gaps", **PHONE) as page,
    ):
        view, totals = page.locator("#view"), page.locator("#view table").first.locator("td:last-child")
        expect(totals).to_have_text(["1", "0", "2", "0", "1"])
        assert max(each.bounding_box()["height"] for each in page.locator(".chart i").all()) > 45
        page.get_by_text("2 questions", exact=True).click()
        expect(page.get_by_role("link", name="Open").first).to_have_attribute(
            "href", desk.link(post.channel, post.root)
        )
        page.get_by_text("1 question", exact=True).click()
        expect(view).to_contain_text(hostile)
        expect(view.locator("img, script")).to_have_count(0)
        assert not is_too_wide(page)
        page.get_by_label("Show what is private").check()
        expect(view).to_contain_text("Not shown: 1 question")
        expect(totals.last).to_have_text("2")
