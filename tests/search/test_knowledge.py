"""`scrubjay knowledge`, and answers from it."""

import json
import re

import pytest

from scrubjay.core.chat import Message, Person, now
from scrubjay.memory.knowledge.library import Passage
from scrubjay.memory.knowledge.passages import (
    MAX_PASSAGE_CHARACTERS,
    joined,
    pieces_of,
    without_relative_links,
)
from scrubjay.text.tables import with_named_cells
from scrubjay.turn.citations import uncited, without_invented_anchors
from scrubjay.turn.prompt import Excerpt
from scrubjay.turn.sources.documents import section_of
from tests.letta_peer.agent import call, everything, script
from tests.search.server import Server

BASE = "https://docs.example.com/manual"
NETWORK = """\
# Network

Say hi to the server.

## Behind a proxy
Set `HTTPS_PROXY` before you [start](running.md) it.

## Ports
It listens on 8080.
"""


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "guide").mkdir(parents=True)
    (folder / "guide/my network.md").write_text(NETWORK)
    (folder / "refunds.txt").write_text("Refunds take ten days.\n# not a heading")
    (folder / "faq.html").write_text(
        "<nav>menu</nav><h1>FAQ</h1><h2 id='why'>Why a jay?</h2><p>Jays hoard acorns.</p>"
    )
    (folder / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    (folder / ".secret.md").write_text("hidden walnut")
    return folder


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


@pytest.fixture
def small_model(letta):
    """It takes each question for a general one, as a script's words keep passages from being close."""
    letta.handle = "ollama/tiny:3b"
    letta.model.follow(verdict='{"other": true}')


@pytest.fixture
def add(scrubjay, docs):
    def run(here, path=docs, *words, exits=0):
        return scrubjay(
            "knowledge",
            "add",
            str(path),
            "--server",
            here.id,
            *words or ("--base-url", f"{BASE}/"),
            env=here.bot.env,
            exits=exits,
        )

    return run


def escaped(answer):
    """For a script, so that the question which carries it holds none of the answer's words or links."""
    return "".join(f"\\u{ord(each):04x}" for each in answer)


def test_matching_passages_are_in_the_prompt_with_their_links(chat, install, add):
    here = Server(chat, *install)
    assert add(here).stdout == "Files: 3 added, 1 of other kinds passed over.\n"
    prompt = here.prompt("How do I get through a proxy?")
    assert "> Set `HTTPS_PROXY` before you start it." in prompt and "Network > Behind a proxy" in prompt
    assert f"{BASE}/guide/my%20network.md#behind-a-proxy" in prompt
    assert "Refunds" not in prompt and "8080" not in prompt
    for unrelated in "hi", "thanks, that helps!", "How are you today?", "What is the capital of Peru?":
        assert "# From the documents" not in here.prompt(unrelated)
    assert "HTTPS_PROXY" in here.prompt("My company laptop sits inside a corporate proxy, what should I do?")
    found = here.use("search_knowledge", query="acorns")[0]
    assert found == {
        "title": "FAQ > Why a jay?",
        "link": f"{BASE}/faq.html#why",
        "text": "Jays hoard acorns.",
    }


@pytest.mark.usefixtures("small_model")
def test_a_long_table_gives_the_rows_that_match_under_their_head(guild, add, docs):
    filler = "which says a good deal more about itself than it needs to. " * 4
    rows = "".join(f"| {name} | {filler}|\n" for name in ("quince", "walnut", "medlar", "sloe", "damson"))
    (docs / "fruit.md").write_text(f"# Orchard\n| Name | Notes |\n|---|---|\n{rows}")
    add(guild)
    (found,) = guild.use("search_knowledge", query="damson sloe")
    assert re.findall(r"(?m)^\| (\w+)", found["text"]) == ["Name", "sloe", "damson"]
    prompt = guild.prompt("Which is better, a damson or a walnut?")
    assert re.findall(r"(?m)^> (Name: \w+; Notes|…)", prompt) == [
        "Name: walnut; Notes",
        "…",
        "Name: damson; Notes",
    ]
    assert prompt.count(f"{BASE}/fruit.md#orchard") == 1


@pytest.mark.parametrize(
    ("handle", "setting", "is_helped"),
    [
        ("anthropic/claude-sonnet-4-5", "auto", False),
        ("ollama/llama3.3:70b", "auto", False),
        ("ollama/tiny:3b", "auto", True),
        ("ollama/tiny:3b", "capable", False),
        ("openai/our-own", "small", True),
    ],
)
def test_only_a_small_model_is_told_to_be_brief(guild, add, letta, handle, setting, is_helped):
    letta.handle = handle
    guild.configure(modelProfile=setting)
    add(guild)
    prompt = everything(guild.request("How do I get through a proxy?"))
    assert "HTTPS_PROXY" in prompt
    assert ("one or two sentences" in prompt) == is_helped
    assert prompt.count("How do I get through a proxy?") == 1 + is_helped


def test_the_best_passage_comes_with_the_steps_beside_it_in_its_section(guild, add, docs):
    filler = " It takes a moment, so be patient." * 6
    first, second, third, fourth = (
        f"{step}{filler}\n\n" for step in ("Unbox.", "Peel it.", "Oil the sprocket.", "Rinse.")
    )
    (docs / "steps.md").write_text(f"# Care\n{first}{second}{third}{fourth}# Other\nFold the tarpaulin.")
    add(guild)

    def steps(question):
        return re.findall(r"(?m)^> (Unbox|Peel|Oil|Rinse|Fold) ?", guild.prompt(question))

    assert steps("What about the sprocket?") == ["Peel", "Oil", "Rinse"]
    assert steps("What about the tarpaulin?") == ["Fold"]


@pytest.mark.usefixtures("small_model")
def test_an_answer_that_draws_on_a_passage_gets_its_link(here, add):
    link = f"{BASE}/guide/my%20network.md#behind-a-proxy"
    add(here)

    def answer(said):
        steps = script({"say": "SAID"}).replace("SAID", escaped(said))
        here.request(f"How do I get through a proxy?{steps}")
        return here.question.texts[0].removeprefix(said)

    assert link in answer("Set HTTPS_PROXY, and then start it.") and "&lt;" not in here.question.texts[0]
    assert answer("Sorry, I have no idea about proxies.") == answer(f"Set HTTPS_PROXY. {link}") == ""


def test_the_passages_of_a_prompt_stay_within_a_budget(guild, add, docs):
    (docs / "long.md").write_text(
        "".join(f"## Proxy {n}\n" + "The proxy hums along. " * 200 + "\n" for n in range(50))
    )
    bare = len(guild.prompt("proxy?"))
    add(guild)
    assert 1000 < len(guild.prompt("proxy?")) - bare < 6800


@pytest.mark.slow
def test_adding_again_updates_what_changed_and_drops_what_is_gone(guild, add, docs, tmp_path, scrubjay):
    (other := tmp_path / "docs-2.md").write_text("Quinces ripen late.")
    add(guild, other, "--base-url", f"{BASE}/docs-2.md")
    add(guild)
    stored = guild.bot.store.read(f".state/knowledge/{guild.id}.jsonl")
    assert "3 unchanged" in add(guild).stdout
    assert guild.bot.store.read(f".state/knowledge/{guild.id}.jsonl") == stored

    (docs / "guide/my network.md").write_text(NETWORK.replace("8080", "9090"))
    (docs / "refunds.txt").unlink()
    (docs / "faq.html").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    result = add(guild)
    assert "1 updated" in result.stdout and "1 dropped" in result.stdout
    assert "faq.html" in result.stderr and "earlier text stays" in result.stderr
    found = json.dumps(guild.use("search_knowledge", query="ports refunds acorns quinces"))
    assert [word in found for word in ("9090", "acorns", f'{BASE}/docs-2.md"', "8080", "Refunds")] == [
        True
    ] * 3 + [False] * 2
    assert guild.bot.files_holding("Refunds take") == []

    moved = docs.rename((tmp_path / "clone").mkdir() or tmp_path / "clone/docs")
    add(guild, moved)
    listed = scrubjay("knowledge", "list", env=guild.bot.env).stdout
    assert listed.count("network.md") == 2 and f"{docs}/" not in listed


def test_two_folders_share_a_site_and_each_keeps_its_links(guild, add, docs, tmp_path, scrubjay):
    (other := tmp_path / "other/docs").mkdir(parents=True)
    (other / "refunds.txt").write_text("Refunds take two days.")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/quince.md").write_text("Quinces ripen late.")
    (other / "linked").symlink_to(tmp_path / "shared")
    (other / "loop").symlink_to(other)
    add(guild)
    assert add(guild, other).stdout == "Files: 2 added.\n"
    scrubjay("knowledge", "add", str(other), "--server", guild.id, env=guild.bot.env)
    links = [
        row.split()[-1] for row in scrubjay("knowledge", "list", env=guild.bot.env).stdout.splitlines()[1:]
    ]
    pages = "faq.html", "guide/my%20network.md", "linked/quince.md", "refunds.txt"
    assert links == [f"{BASE}/{page}" for page in pages]


def test_removing(guild, add, docs, scrubjay):
    def remove(*words, exits=0):
        return scrubjay("knowledge", "remove", *words, env=guild.bot.env, exits=exits).output

    (docs / "long.md").write_text("A line about walnuts.\n\n" * 5000)
    add(guild)
    assert guild.bot.store.list(".state/index")
    assert "No such" in remove("docs/gui", exits=1)
    assert remove("docs/guide").endswith(": 1.\n") and remove(f"{BASE}/faq.html").endswith(": 1.\n")
    assert "# From the documents" not in guild.prompt("proxy or acorns?")
    assert remove("--all", "--server", guild.id).endswith(": 2.\n")
    assert guild.bot.store.list(".state/knowledge") == guild.bot.store.list(".state/index") == []


def test_links_for_a_site_that_drops_extensions(guild, add, docs):
    (docs / "guide/index.md").write_text("Walnuts first.")
    add(guild, docs, "--base-url", BASE, "--drop-extension")
    links = {each["link"] for each in guild.use("search_knowledge", query="walnuts ports refunds")}
    assert links >= {f"{BASE}/guide", f"{BASE}/guide/my%20network#ports", f"{BASE}/refunds.txt"}


@pytest.mark.slow
def test_it_belongs_to_its_server(guild, on_slack, letta, add, discord, slack):
    team = Server(on_slack, guild.bot, letta)

    def is_known(here, *where):
        return "HTTPS_PROXY" in everything(here.request("proxy?", *where)) + str(
            here.use("search_knowledge", *where, query="proxy")
        )

    add(guild)
    assert is_known(guild, discord.channel(private=True))
    assert not is_known(guild, discord.channel(guild=discord.guild())) and not is_known(
        guild, discord.dm(guild.ada)
    )
    assert not is_known(team)
    add(team)
    assert is_known(team, slack.im(team.ada))
    assert not is_known(team, slack.channel(shared=True))
    assert not is_known(team, slack.channel(), slack.user("guest", is_restricted=True))


def test_bad_input_names_its_cause(guild, add, docs, tmp_path, scrubjay):
    (empty := tmp_path / "empty").mkdir()
    assert ".md" in add(guild, empty, exits=1).stderr
    assert "it is an image" in add(guild, docs / "logo.png", exits=1).stderr
    assert "https://" in add(guild, docs, "--base-url", "docs.example.com", exits=1).stderr
    assert "not the id" in scrubjay("knowledge", "add", "docs", "--server", "../x", exits=1).stderr
    assert guild.bot.store.list(".state/knowledge") == []


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (
            "intro\n# A\none\n## B\ntwo\n# C\n\n## D\nthree",
            [("Doc", ""), ("Doc > A", "a"), ("Doc > A > B", "b"), ("Doc > C > D", "d")],
        ),
        ("# Doc\n```sh\n# a comment\n```", [("Doc", "doc")]),
        ("*Go* `on`!\n---\nx\n\n## Go on\ny", [("Doc > Go on!", "go-on"), ("Doc > Go on", "go-on-1")]),
        ("---\ntitle: x\n---\n## Größe {#size}\nx", [("x > Größe", "size")]),
        ("<!-- page 1 -->\n# A\nx\n\n<!-- page 2 -->\ny", [("Doc > A", "page=1"), ("Doc > A", "page=2")]),
        ("--- \n# note\ntitle: 'Refund policy'\n---\nx", [("Refund policy", "")]),
        ('+++\ntitle = "H"\n+++\n# A { #x }\n.\n# B {/* #y */}\n.', [("H > A", "x"), ("H > B", "y")]),
        ("> # quoted\n\n- # listed", [("Doc", "")]),
    ],
)  # fmt: skip
def test_passages_follow_headings(markdown, expected):
    assert [(piece.title, piece.anchor) for piece in pieces_of(markdown, "Doc")] == expected


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("a\n\nb\n\n- c", ["a\n\nb\n\n- c"]),
        ("a LONG\n\nb LONG\n\nc", ["a LONG", "b LONG\n\nc"]),
        ("- a LONG\n  - b LONG\n- c LONG", ["- a LONG\n  - b LONG", "- c LONG"]),
        ("a LONG\n\n1. b LONG\n2. c LONG\n\nd", ["a LONG\n\n1. b LONG\n2. c LONG", "d"]),
        ("a LONG\n\n```\nb LONG\n\nc\n```\nd", ["a LONG\n\n```\nb LONG\n\nc\n```", "d"]),
        ("|a|\n|-|\n|b LONG|\n|c LONG|", ["|a|\n|-|\n|b LONG|", "|a|\n|-|\n|c LONG|"]),
        ("a | b\n--|--\nc | LONG\nd | LONG", ["a | b\n--|--\nc | LONG\nd | LONG"]),
        ("|LONG|\n|-|\n|b LONG|\n|c LONG|", ["|LONG|\n|-|\n|b LONG|", "|LONG|\n|-|\n|c LONG|"]),
        ("A\n==\n\nLONG LONG\n\nB\n==\n\n- LONG LONG", ["A\n==\n\nLONG LONG", "B\n==\n\n- LONG LONG"]),
    ],
)
def test_where_a_section_is_cut(markdown, expected):
    long = "word " * 39 + "end"
    pieces = pieces_of(markdown.replace("LONG", long), "Doc", has_headings=False)
    assert [piece.text.replace(long, "LONG") for piece in pieces] == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({2: "b", 1: "> a", 4: "d"}, "> a\n\nb\n…\nd"),
        ({1: "|h|\n|-|\n|a|", 2: "|h|\n|-|\n|b|"}, "|h|\n|-|\n|a|\n|b|"),
        ({1: "|h|\n|-|\n|a|\n\nx", 2: "|h|\n|-|\n|b|"}, "|h|\n|-|\n|a|\n\nx\n\n|h|\n|-|\n|b|"),
    ],
)
def test_the_passages_of_a_section_are_joined_with_their_gaps_shown(texts, expected):
    assert joined(texts) == expected


def test_the_best_passage_is_given_although_earlier_ones_would_fill_the_budget(guild, add, docs):
    paragraphs = [f"The sprocket {n}. " + "It goes round and round. " * 26 for n in range(9)]
    (docs / "long.md").write_text("# Sprocket\n" + "\n\n".join(paragraphs) + "Sprocket, sprocket, last.")
    add(guild)
    prompt = guild.prompt("What about the sprocket?")
    assert "sprocket, last." in prompt and prompt.count("> The sprocket") in range(3, 9)


def test_a_long_section_loses_no_word():
    words = [f"word{n}" for n in range(3000)]
    pieces = list(pieces_of("# A\n" + " ".join(words), "A"))
    assert max(len(piece.text) for piece in pieces) <= MAX_PASSAGE_CHARACTERS
    assert " ".join(piece.text for piece in pieces).split() == words


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("a <!-- INTERNAL -->b\n\n<!--\n# INTERNAL\n\nmore\n-->", "a b"),
        ("import Tabs from '@theme/Tabs';\n\n{/* INTERNAL */}a", "a"),
        ("`<!-- a -->`\n```\n<!-- b -->\n```", "`<!-- a -->`\n```\n<!-- b -->\n```"),
        ("a\N{NO-BREAK SPACE}b  \n   ", "a b"),
    ],
)
def test_a_passage_has_only_what_a_reader_sees(markdown, text):
    assert [piece.text for piece in pieces_of(markdown, "Doc")] == [text]


def test_every_part_of_a_long_table_has_its_head():
    pieces = list(pieces_of("| Key | Default |\n|---|---|\n" + "| some key | its value |\n" * 200, "Doc"))
    assert len(pieces) > 3 and all(
        piece.text.count("| Key | Default |\n|---|---|\n") == 1 for piece in pieces
    )


@pytest.mark.usefixtures("small_model")
def test_an_answer_that_links_to_the_wrong_passage_gets_the_right_link_too(guild, add):
    add(guild)
    right, wrong = (f"{BASE}/guide/my%20network.md#{anchor}" for anchor in ("behind-a-proxy", "ports"))
    for given, expected in (wrong, [wrong, right]), (right, [right]):
        answer = escaped(f"Set HTTPS_PROXY before you start it. {given}")
        guild.request(f'Which ports, behind a proxy? @@[{{"say": ["{answer}"]}}]')
        assert re.findall(r"https://[^\s>]+", guild.question.texts[0]) == expected


@pytest.mark.parametrize(
    ("question", "answer", "added"),
    [
        ("Ports?", "Run `jay up`. It listens on port 8080 of every address. /ports", ["/start"]),
        ("Ports?", "It listens on port 8080 of every address:\n```sh\njay up\n```", ["/ports", "/start"]),
        ("Ports?", "Run `jay up`. It listens on port 8080 of every address. /ports /start", []),
        ("Ports of jay up?", "With `jay up`, it listens on port 8080 of every address. /ports", []),
        ("Ports?", "Use `up` or `term`. It listens on port 8080 of every address. /ports", []),
        (
            "Ports?",
            "Open `http://x` after `jay up`. It listens on port 8080 of every address. /ports",
            ["/start"],
        ),
        ("Ports?", "Try `netstat`. It listens on port 8080 of every address. /ports", []),
    ],
)
def test_a_command_in_an_answer_gets_the_link_of_the_passage_that_has_it(question, answer, added):
    passages = [
        Passage("Network", "/ports", "It listens on port 8080 of every address."),
        Passage(
            "First steps", "/start", "Open a terminal in the folder, type `jay up`, and wait for the prompt."
        ),
    ]
    assert uncited(answer, question, section_of(passages).excerpts) == added


PORTS = Passage("Network", "https://x.org/net#ports", "The relay listens on port 8080 of every address.")
SETUP = Passage("Setup", "https://x.org/setup", "Download the installer from https://get.example/jay today.")
CLOSED = "It listens on the admin port of every address."


@pytest.mark.parametrize(
    ("answer", "other", "added"),
    [
        ("It listens on port 8080 of every address.", "", [PORTS]),
        ("8080.", "", [PORTS]),
        ("1. Look at every address.\n2. It listens on 8080.", "", [PORTS]),
        ("Download the installer from https://get.example/jay.", "", [SETUP]),
        ("It listens on port 8080 of every address, as https://forum.example/t/7 says.", "", []),
        ("It listens on port 9090 of every address.", "", []),
        ("Any program listens on some address, and its manual or a network tool shows the number.", "", []),
        (CLOSED, "", [PORTS]),
        (CLOSED, "Our admin is on holiday.", [PORTS]),
        (CLOSED, "The relay has moved to the admin port.", []),
        ("It listens on port 8080 of every address.", "The relay still listens on 8080.", [PORTS]),
    ],
)
def test_only_a_source_that_supports_the_answer_is_added(answer, other, added):
    links = uncited(answer, "Which port has the relay?", section_of([PORTS, SETUP]).excerpts, [other])
    assert links == [each.link for each in added]


def test_an_answer_that_links_an_older_message_gets_no_document_beside_it():
    said = Message(ts="7", date=now(), author=Person(id="1", name="bob"), text="Restart it twice.")
    post = Excerpt(said.text, link="https://chat.example/forum/7", message=said)
    answer = f"Restart it twice, and `8080` listens. {post.link}"
    assert uncited(answer, "Port?", [*section_of([PORTS]).excerpts, post]) == []


def test_a_second_source_is_added_only_if_it_holds_more_of_the_answer():
    copy = PORTS._replace(link="https://x.org/old")
    for answer, added in (
        ("It listens on 8080 of every address.", [PORTS]),
        ("Download the installer today. It listens on 8080.", [SETUP, PORTS]),
    ):
        links = uncited(answer, "Port?", section_of([PORTS, copy, SETUP]).excerpts)
        assert sorted(links) == sorted(each.link for each in added)


@pytest.mark.parametrize("source", ["nowhere", "note", "fact", "conversation", "file", "tool"])
@pytest.mark.usefixtures("small_model")
def test_an_answer_from_somewhere_else_gets_no_link_to_a_passage_that_is_like_it(guild, add, source):
    add(guild)
    news, steps, options = "For a proxy, set SOCKS_SERVER.", [], {}
    match source:
        case "note":
            guild.use("create_memory", guild.dev, content=news)
        case "fact":
            guild.use("update_user_memory", guild.dev, content=news)
        case "conversation":
            guild.chat.say(guild.general, guild.bob, news, age=5)
        case "file":
            options = {"file": guild.service.attachment("proxy.txt", news.encode(), "text/plain")}
        case "tool":
            guild.use("schedule_event", text=news, at="2999-01-01T00:00Z")
            guild.chat.command(guild.bot, guild.general, guild.ada, "new")
            steps = [call("list_events")]
    said = escaped("Set SOCKS_SERVER before you start it.")
    asked = script(*steps, {"say": "SAID"}).replace("SAID", said)
    assert "HTTPS_PROXY" in guild.prompt(f"How do I get through a proxy?{asked}", **options)
    assert (BASE in guild.question.texts[0]) == (source == "nowhere")


@pytest.mark.usefixtures("small_model")
def test_an_anchor_that_the_model_made_up_is_taken_off_its_link(here, add):
    add(here)
    page = f"{BASE}/guide/my%20network.md"

    def links(anchor, *steps):
        said = escaped(f"Set HTTPS_PROXY before you start. {page}#{anchor}")
        asked = script(*steps, {"say": "SAID"}).replace("SAID", said).replace("8080", "\\u0038080")
        here.request(f"How do I get through a proxy?{asked}", here.chat.channel())
        return re.findall(r"https://[^\s>|]+", here.question.texts[0])

    assert links("behind-a-proxy-server") == links("ports") == [page, f"{page}#behind-a-proxy"]
    assert links("behind-a-proxy") == [f"{page}#behind-a-proxy"]
    assert links("ports", call("search_knowledge", query="8080"))[0] == f"{page}#ports"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("See [it](https://x.org/a.md#no_such.one).", "See [it](https://x.org/a.md)."),
        ("https://x.org/a.md#caf https://x.org/a.md#page=4", "https://x.org/a.md https://x.org/a.md"),
        ("https://x.org/a.md#faq- https://x.org/a.md#set", "https://x.org/a.md https://x.org/a.md"),
        ("_https://x.org/a.md#setup_, https://x.org/a.md#café or <https://x.org/a.md#page=3>.", None),
        ("https://x.org/other.md#any, and `b.md#any` in #general", None),
        ("https://x.org/a.md#स्थापना https://x.org/a.md#setupを参照してください。", None),
        ("https://x.org/a.md#max\\_tokens https://x.org/a.md#api/v2 https://x.org/a.md#__init__", None),
    ],
)
def test_which_anchors_stay(answer, expected):
    links = "https://x.org/a.md#caf%C3%A9", "https://x.org/a.md#page=3", "b.md#one", "#top"
    passages = [Excerpt("Text", link=link) for link in links]
    shown = f"{', '.join(links)} 请看https://x.org/a.md#setup的内容"
    assert without_invented_anchors(answer, passages, shown) == (expected or answer)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See [the\nlimits](limits.md#files), [`jay up`](#up).", "See the\nlimits, `jay up`."),
        ("[a](<https://a.com/b>) [b](s3://b/k) [c](//cdn.x.com/a) [d](ms-settings:display)", None),
        ("~~~\n[int](a/2)\n~~~\n\n    [int](b)\n\n``[a](b)``", None),
        ("![A jay](../jay.png)", "A jay"),
        ("[Get it](https://example.com/get), or [write](mailto:a@example.com)", None),
        ("`[a](b)`, handlers[0](event) and\n```\n[c](d)\n```", None),
        (
            "a\n| | B | C |\n|---|:-:|--|\n| 1 | | `x \\| y` |\n| 2 | 3 | |\n\nz",
            "a\n1; C: `x \\| y`\n2; B: 3\n\nz",
        ),
        ("| A | B |\n|---|---|\n| 1 | 2 | 3 |", None),
        ("```\n| A |\n|---|\n| 1 |\n```", None),
        (f"| {'long ' * 30}|\n|---|" + "\n| 1 |" * 30, None),
    ],
)
def test_a_prompt_has_no_relative_links_and_names_each_cell(text, expected):
    assert with_named_cells(without_relative_links(text)) == (expected or text)


@pytest.mark.usefixtures("small_model")
def test_a_small_model_is_asked_about_documents_without_tools(guild, add):
    def offers_of_tools(text):
        before = len(guild.model.requests())
        guild.request(text)
        return [bool(request["tools"]) for request in guild.model.requests()[before:]]

    add(guild)
    guild.model.follow(verdict='{"answered": true}')
    assert offers_of_tools("How do I get through a proxy?") == [False, False]
    for text in "Remind me to set the proxy.", "Can you remind me of the proxy?", "Is it raining in Oslo?":
        assert offers_of_tools(text) == [True]
    guild.model.follow(verdict='{"other": true}')
    assert offers_of_tools("What does the word proxy mean?") == [False, True]
