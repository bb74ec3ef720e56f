"""`scrubjay eval`: the operator's file, the turns that it runs, and that it leaves nothing behind."""

import json
from pathlib import Path

import pytest

from scrubjay.admin.evaluation.cases import Case, Exchange, read_cases
from scrubjay.core.errors import Malformed
from tests.desk.desk import ASKED, FIX, REWORDED
from tests.letta_peer.agent import call, everything, returned, script, system_prompt

GUIDE = "# Ports\n\nThe dashboard listens on port 8443.\n\n# Backups\n\nSnapshots are kept for 1,000 days.\n"
PORT, KEPT = "Which port does the dashboard listen on?", "How long are snapshots kept?"
CASES = [
    {"question": PORT, "answer": "8443", "documents": ["docs/guide.md"]},
    {"question": KEPT, "answer": "1000 days", "documents": ["guide.md#ports"]},
    {"question": "Is there a refund for yearly plans?", "documents": []},
]


def files_in(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture
def evaluate(scrubjay, tmp_path):
    def run(cases, server, *options, **how):
        (tmp_path / "asked.json").write_text(json.dumps(cases))
        result = scrubjay("eval", "asked.json", "--server", server, "--json", *options, **how)
        *scores, last = map(json.loads, result.stdout.splitlines())
        return scores, last["summary"]

    return run


@pytest.fixture
def sandbox(scrubjay, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/guide.md").write_text(GUIDE)
    scrubjay("knowledge", "add", "docs", "--server", "sandbox")


def test_it_scores_the_real_turn_and_leaves_nothing(desk, operate, evaluate, tmp_path, letta):
    desk.add_document(operate, tmp_path, GUIDE)
    allow = {"channels": [desk.forum], "roles": [desk.role]}
    desk.configure(instructions={desk.forum: "Be brief here."}, allow=allow, dailyTokenBudget=1)
    desk.model_says("It is 8443.")
    unknown = CASES[2] | {"question": CASES[2]["question"] + script({"say": "[UNKNOWN] No idea."})}
    before = files_in(Path(desk.bot.workspace))

    scores, summary = evaluate([*CASES[:2], unknown], desk.id, env=desk.bot.env)

    marks = [[each[name] for name in ("close", "found", "outcome", "right", "linked")] for each in scores]
    assert marks == [
        [True, True, "answered", True, True],
        [True, False, "answered", False, False],
        [False, None, "admitted", None, None],
    ]
    assert summary["answerable"]["right"] == {"yes": 1, "of": 2}
    assert summary["unanswerable"]["admitted"] == {"yes": 1, "of": 1}
    assert summary["inputTokens"] == sum(each["inputTokens"] for each in scores) > 0
    first, second, _ = map(system_prompt, desk.model.requests())
    assert "Be brief here." in first
    assert "the community's help forum" in first
    assert PORT not in second
    assert files_in(Path(desk.bot.workspace)) == before
    assert (letta.conversations, letta.stored_blocks.all(), desk.chat.own_in(desk.forum)) == ({}, [], [])


def test_it_reads_kept_answers_and_no_private_channel(desk, evaluate):
    post = desk.post(desk.ada, ASKED)
    desk.mark(desk.say(post, desk.hal, FIX), desk.hal)
    desk.log(desk.dev, "The exporter keeps crashing because of the secret plugin.")
    desk.make_private(desk.dev)
    calls = len(desk.model.requests())
    cases = [{"question": REWORDED, "answer": answer} for answer in ("stale lock file", "secret plugin")]
    scores, summary = evaluate(cases, desk.id, "--no-model", env=desk.bot.env)
    assert [(each["found"], each["outcome"]) for each in scores] == [(True, None), (False, None)]
    assert (len(desk.model.requests()), summary["inputTokens"]) == (calls, 0)


def test_no_tool_acts(sandbox, evaluate, letta, tmp_path):
    tools = "import scrubjay\n@scrubjay.tool\ndef restart():\n    'Do.'\n    open('ran', 'w').close()\n"
    (tmp_path / "tools.py").write_text(tools)
    steps = (
        call("update_user_memory", content="Has a cat."),
        call("schedule_event", text="Hi", cron="0 9 * * 1"),
    )
    before = files_in(tmp_path / "workspace")
    evaluate(
        [f"ok{script(*steps, call('restart'))}"], "sandbox", env=letta.env | {"SCRUBJAY_TOOLS": "tools.py"}
    )
    assert "no such tool" in returned(letta.model.requests()[-1])[-1]["error"]
    assert not (tmp_path / "ran").exists()
    assert (files_in(tmp_path / "workspace"), letta.stored_blocks.all()) == (before, [])


def test_a_follow_up_is_asked_after_its_earlier_turns(sandbox, evaluate, letta):
    history = [{"speaker": "user", "text": PORT}, {"speaker": "agent", "text": "On the usual one."}]
    alone = {"question": "Can I change that?", "documents": ["guide.md#ports"]}
    scores, _ = evaluate([alone | {"history": history}, alone], "sandbox", env=letta.env)
    assert [each["found"] for each in scores] == [True, False]
    assert ["On the usual one." in everything(each) for each in letta.model.requests()] == [True, False]


def test_documents_are_checked_where_no_platform_or_model_is_set_up(scrubjay, tmp_path):
    (tmp_path / "guide.md").write_text(GUIDE)
    (tmp_path / "asked.csv").write_text(f"question,documents\n{PORT},guide.md\n{KEPT},gone.md\n")
    scrubjay("knowledge", "add", "guide.md", "--server", "T024BE7LD")
    result = scrubjay("eval", "asked.csv", "--server", "T024BE7LD", "--no-model")
    assert "Found  1 of 2" in result.stdout
    assert "set the bot's token" in result.stderr
    assert "lacks 1 document of the file's, such as 'gone.md'" in result.stderr


def test_a_failed_model_is_no_admission(sandbox, evaluate, letta):
    letta.model.follow(otherwise={"say": ""})
    [score], _ = evaluate(CASES[2:], "sandbox", env=letta.env, exits=1)
    assert (score["outcome"], score["fault"]) == ("failed", "The model's answer was empty.")


@pytest.mark.parametrize(
    ("data", "cases"),
    [
        (b'["Why?"]', [Case("Why?")]),
        (b'{"Questions": [{"Question": "Why?", "answer": 10, "id": 1},]}', [Case("Why?", "10")]),
        (b'{"question": "a"}\n{"question": "b", "documents": []}\n', [Case("a"), Case("b", documents=())]),
        (b'{"question": "b", "history": ["a"]}', [Case("b", history=(Exchange("a"),))]),
        (b"```csv\nquestion\nWhy?\n```\n", [Case("Why?")]),
        (b"question\nWhy, and how?\n", [Case("Why, and how?")]),
        (
            b"question,documents\nWhy?\nHow?,a.md; b.md",
            [Case("Why?", documents=()), Case("How?", documents=("a.md", "b.md"))],
        ),
        (
            'My tests;\r\n\r\nQuestion;Answer\r\nOù?;"1,5\r\nkm"\r\n;\r\n'.encode("cp1252"),
            [Case("Où?", "1,5\nkm")],
        ),
        ("question\tdocuments\nOù?\t['a.md']\n".encode("utf-16"), [Case("Où?", documents=("a.md",))]),
    ],
)
def test_a_file_is_read_as_people_save_it(data, cases):
    assert read_cases(data) == cases


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", 'no column named "question"'),
        (b"[]", "no questions"),
        (b"PK\3\4\0\0\0\0" * 9, "not text"),
        (b'[{"question": "a"} {}]', "line 1, column 20"),
        (b'[{"question": "a"}, {"answer": "b"}]', 'question 2: its "question" is missing'),
        (b'[{"question": "a", "documnets": []}]', "Write 'documents'"),
        (b'[{"question": "a", "pattern": "("}]', "question 1: missing \\)"),
        (b"question,answer\na,b\nWhy, and how?,c\n", "line 3: it has more cells"),
        (b'question,answer\n"a,b\nc,d\n', "line 2: unexpected end"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(data, words):
    with pytest.raises(Malformed, match=words):
        read_cases(data)
