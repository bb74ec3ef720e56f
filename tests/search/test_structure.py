"""What a reader sees in a document reaches the model with its meaning."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.memory.knowledge.passages import pieces_of
from scrubjay.text import outline
from scrubjay.text.releases import is_release_note
from tests.documents import samples
from tests.letta_peer.agent import everything
from tests.search.server import Server

BASE = "https://docs.example.com"
WORDS = "some words " * 10
INDENTS, MARKS = ["", " ", "  ", "       ", "\n", "\n      "], ["- ", "* ", "", "1. ", "> "]
CONTENTS = [WORDS, "", "```", "# H", "[a]: b", "[a](b)", "<div>", "- - -", "===", "<!-- a -->", "2 ways"]


@pytest.fixture
def knowing(on_discord, bot, letta, scrubjay, tmp_path):
    """Returns a server whose knowledge is the given files."""

    def add(files, *words):
        guild = Server(on_discord, bot, letta)
        (folder := tmp_path / "docs").mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        guild.added = scrubjay(
            "knowledge", "add", str(folder), "--server", guild.id, "--base-url", BASE, *words, env=bot.env
        )
        return guild

    return add


@pytest.mark.slow
def test_each_kind_of_file_is_found_under_its_heading_and_what_is_left_out_is_named(knowing):
    filler = "It depends on the bank, and on the day of the week as well. " * 2 + "\n\n"
    refunds = f"Shop\n####\n\nRefunds & returns\n=================\n\n{filler * 3}Allow nine days.\n"
    files = {"a.xlsx": samples.workbook(), "b.pptx": samples.deck(), "c.ipynb": samples.notebook()}
    guild = knowing(files | {"shop.rst": refunds})
    assert "its charts and hidden slides are left out" in guild.added.stderr
    prompt = guild.prompt("how do refunds work?")
    assert "Allow nine days." in prompt and "shop.rst#refunds-returns" in prompt and "===" not in prompt
    found = guild.use("search_knowledge", query="Kim oaks quinces")
    assert {(each["title"], each["link"].removeprefix(BASE)) for each in found} == {
        ("a > Sheet", "/a.xlsx"),
        ("b > Slide 1: Goals", "/b.pptx"),
        ("Counting", "/c.ipynb#counting"),
    }


def test_an_attached_deck_is_read_and_the_answer_names_its_chart(on_discord, bot, letta):
    guild = Server(on_discord, bot, letta)
    file = guild.service.attachment("plan.pptx", samples.deck(), "application/octet-stream")
    assert "Hoard acorns" in everything(guild.request("What is the plan?", file=file))
    assert "its charts and hidden slides are left out" in guild.question.texts[0]


def test_what_an_attached_workbook_hides_reaches_no_prompt_and_the_answer_says_so(on_discord, bot, letta):
    guild = Server(on_discord, bot, letta)
    file = guild.service.attachment("budget.xlsx", samples.workbook(), "application/octet-stream")
    prompt = everything(guild.request("What is the budget?", file=file))
    assert "Kim" in prompt and "walnut" not in prompt
    assert "its hidden columns, hidden rows and hidden sheets are left out" in guild.question.texts[0]


def test_a_components_title_stays_with_its_text():
    entry = '<Accordion\n  title="Why {}?"\n>\n  ' + "Because. " * 40 + "\n</Accordion>\n"
    mdx = "export const A = () => {\n\n  return 1\n}\n\n" + entry.format("a") + entry.format("b")
    starts = [piece.text[:37] for piece in pieces_of(mdx, "Doc")]
    assert starts == [f'<Accordion title="Why {each}?" >\n\nBecause.' for each in "ab"]


def test_markdown_inside_mdx_components_keeps_its_structure():
    mdx = """\
import Tabs from '@theme/Tabs';

## First
- one
<Tabs>
  <Tab title="On Linux">
    ## Second
    Run it:
    ```sh
    # no heading
      <Kept>
    ```
    {/*
    ## Hidden

    */}
  </Tab>
</Tabs>
"""
    assert list(pieces_of(mdx, "Doc")) == [
        ("Doc > First", "first", '- one\n\n<Tab title="On Linux">'),
        ("Doc > Second", "second", "Run it:\n```sh\n# no heading\n  <Kept>\n```"),
    ]


@pytest.mark.parametrize("row", ["| {:140} | {:140} |", "{:140} | {:140}", "  |{:>140}|{:>140}|"])
def test_a_padded_table_is_cut_like_the_same_table_without_padding(row):
    cells = [("Key", "Meaning"), *((f"key{n}", "what it means " * 9 + "here") for n in range(30))]

    def pieces(row, dashes):
        head, *rows = (row.format(*each) for each in cells)
        return list(pieces_of("\n".join(["Keys:", head, row.format(dashes, dashes), *rows]), "Doc"))

    assert pieces(row, "-" * 140) == (plain := pieces("| {} | {} |", "-"))
    assert len(plain) > 9 and all("| Key | Meaning |\n|---|---|\n| key" in each.text for each in plain)


def test_generated_markdown_has_its_own_anchors_and_no_escapes():
    markdown = '# Caps<a name="limits"></a>\n\n<a name="x"></a>Use TLS 1\\.2 on us\\-east\\-1, or `a\\.b`\\.'
    assert list(pieces_of(markdown, "Caps")) == [("Caps", "limits", "Use TLS 1.2 on us-east-1, or `a\\.b`.")]
    assert next(pieces_of(text := r"Open C:\me\.ssh now.", "Doc")).text == text


def test_a_release_is_under_its_own_heading_and_is_given_when_it_is_asked_about(knowing):
    notes = "".join(f"# v2.{n}.0\n- The proxy no longer drops walnut {n}.\n\n" for n in range(30, 0, -1))
    guild = knowing({"CHANGELOG.md": notes, "net.md": "# Network\n## Proxy\nSet `HTTPS_PROXY` for a proxy."})
    prompt = guild.prompt("How do I set a proxy?")
    assert "HTTPS_PROXY" in prompt and "walnut" not in prompt
    prompt = guild.prompt("What changed in 2.7.0?", guild.chat.channel())
    assert '"CHANGELOG > v2.7.0"' in prompt and "walnut 7." in prompt and "2.30.0" not in prompt


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Jay > 1.2.0 > Fixed", True),
        ("Jay > [1.2.0-rc.1] - 2024-05-01", True),
        ("Jay > 4.1 (May 3rd, 2024)", True),
        ("Jay > Version 2.0: faster", True),
        ("Release notes > Spring", True),
        ("Jay > 2.1 Installing", False),
        ("Jay > Saving changes", False),
        ("Jay > Using Python 3.11", False),
    ],
)
def test_which_headings_are_those_of_release_notes(title, expected):
    assert is_release_note(title) == expected


def test_a_passage_gains_from_its_page(knowing):
    same = "## Limits\nThe most is {}.\n"
    files = {
        f"{name}.md": f"# Guide\n## Start\nAll about the {name}.\n{same.format(n)}"
        for n, name in enumerate(["kiln", "loom", "vat"])
    }
    found = knowing(files).use("search_knowledge", query="loom limits")
    assert next(each["link"] for each in found if "Limits" in each["title"]) == f"{BASE}/loom.md#limits"


def test_among_many_passages_a_word_of_small_talk_is_no_match(knowing, monkeypatch):
    monkeypatch.setattr("scrubjay.memory.knowledge.relevance.MANY_PASSAGES", 1)
    guild = knowing({"a.md": "# Locales\nThe console also comes in Japanese."})
    assert "The console" not in guild.prompt("How do you say thank you in Japanese?")
    assert "The console" in guild.prompt("Is it in Japanese?", guild.chat.channel())


def test_a_document_is_cut_the_same_whatever_part_is_parsed_at_once(monkeypatch):
    code = "```\n" + "# code\n" * 30 + "```\n"
    bullet = "- a bullet of some words\n"
    markdown = "".join(f"# H{n}\ntext\n\n{bullet * n}\n{code}" for n in range(20))
    whole = list(pieces_of(markdown, "Doc"))
    monkeypatch.setattr(outline, "_WINDOW_LINES", 11)
    assert list(pieces_of(markdown, "Doc")) == whole


@pytest.mark.parametrize(
    "bullet", ["- a\n", "* **Loose** one\n\n", "- [A](b) link\n  - under it\n  goes on\n"]
)
def test_a_long_list_is_not_parsed_bullet_by_bullet(bullet):
    assert len(list(outline.blocks_of((bullet * 1000).split("\n")))) < 10


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*map(st.sampled_from, [INDENTS, MARKS, CONTENTS])).map("".join), max_size=12))
def test_plain_bullets_are_cut_as_the_parsers_own_rule_cuts_them(lines):
    markdown = "\n".join(line for each in lines for line in (each, f"- {WORDS}"))
    quick = list(pieces_of(markdown, "Doc"))
    with outline.COMMONMARK.reset_rules():
        outline.COMMONMARK.disable(outline.PLAIN_BULLETS)
        assert list(pieces_of(markdown, "Doc")) == quick


def test_a_progress_bar_in_a_notebooks_output_shifts_no_heading():
    markdown = "```\n" + "10%\r" * 9 + "done\n```\n\n# Result\nIt fits."
    assert list(pieces_of(markdown, "Doc"))[-1] == ("Doc > Result", "result", "It fits.")


@pytest.mark.slow
def test_a_long_list_takes_little_memory(monkeypatch):
    monkeypatch.setattr(outline, "_WINDOW_LINES", 200)
    tracemalloc.start()
    try:
        assert sum(each.text.count("- >") for each in pieces_of("- >\n" * 10_000, "Doc")) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()
