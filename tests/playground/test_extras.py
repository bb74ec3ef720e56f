"""Files and cards on the page and in the terminal, with the scripted agent."""

import io
from pathlib import Path

import pytest

from scrubjay.admin.playground.page import create_app
from scrubjay.admin.playground.terminal import Terminal
from scrubjay.admin.playground.typed import read_typed
from scrubjay.admin.playground.world import PLATFORM, Seat
from scrubjay.app.jobs import commands
from scrubjay.app.runtime import Runtime
from scrubjay.core.commands import Button
from scrubjay.core.config import read_config
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.platforms.platform import Piece
from scrubjay.storage.collection import Erasure
from tests.letta_peer.agent import call, remember, script
from tests.processes import wait_until

HTML = "<script>alert(1)</script>"
ASK = "a page" + script({"calls": [["send_file", {"name": "a.html", "content": HTML}]]}, {"say": "Here."})
CARD = Piece(text="May I?\n```\n<b>*x*</b>\n```", buttons=(Button("Approve", "approve", "12"),))


@pytest.fixture
def runtime(env):
    runtime = Runtime(read_config(env))
    queue = runtime.queue
    queue.resume()
    yield runtime
    queue.close(wait_seconds=2)


def shown(client, person):
    return client.get(f"/playground/messages?person={person}&channel=general").json["messages"]


def test_the_page_offers_a_file_as_a_download_to_those_who_may_see_it(runtime):
    client = create_app(runtime, "none").test_client()
    typed = {"person": "ada", "channel": "general", "text": ASK, "private": True}
    client.post("/playground/messages", json=typed)
    (file,) = wait_until(lambda: [message for message in shown(client, "ada") if message["file"]])
    ada, bo = (
        client.get(f"/playground/file?person={p}&channel=general&ts={file['ts']}") for p in ("ada", "bo")
    )
    assert (ada.text, ada.mimetype, bo.status_code) == (HTML, "application/octet-stream", 404)
    assert ada.headers["Content-Disposition"] == "attachment; filename=a.html"
    assert ada.headers["X-Content-Type-Options"] == "nosniff"


def test_a_waiting_card_survives_a_restart_until_its_asker_is_purged(runtime, env):
    create_app(runtime, "none")
    asked = read_typed(Seat.of("ada", "general"), "hi")
    runtime.platforms[PLATFORM].surface(asked.destination.as_follow_up("a1")).post(0, CARD)
    client = create_app(Runtime(read_config(env)), "none").test_client()
    (card,) = shown(client, "bo")
    assert card["buttons"][0]["target"] == "12"
    assert "<pre><code>&lt;b&gt;*x*&lt;/b&gt;" in card["html"]
    assert CARDS.personal.export(runtime.store, CARDS, "ada") == {PLATFORM: [CARD.text]}
    CARDS.personal.erase(runtime.store, CARDS, Erasure(person="ada"))
    assert shown(client, "bo") == []


def test_the_terminal_says_where_a_file_is_and_settles_a_card(runtime, monkeypatch):
    terminal = Terminal(runtime, output := io.StringIO())
    terminal.say(ASK)
    answer, pointer = output.getvalue().splitlines()
    assert (answer, Path(pointer.removeprefix("The file is at ")).read_text()) == ("Here.", HTML)

    terminal.surface(terminal._asked.destination.as_follow_up("a1")).post(0, CARD)
    assert output.getvalue().endswith(f"{CARD.text}\nFor 'Approve', say: /approve 12\n")

    def approve(services, settings, command):
        terminal.settle(command.incoming.destination, f"Approved {command.argument}.")
        return "Thanks."

    monkeypatch.setitem(commands.HANDLERS, "approve", approve)
    terminal.say("/approve 12")
    assert output.getvalue().endswith("Approved 12.\nThanks.\n")
    assert [(card.text, card.buttons) for card in terminal.cards.read().by_ts.values()] == [
        ("Approved 12.", ())
    ]


def test_why_withholds_a_private_memory_from_everyone_but_its_owner(runtime):
    client = create_app(runtime, "none").test_client()

    def ask(text):
        """Returns the turn."""
        before = len(shown(client, "ada"))
        client.post("/playground/messages", json={"person": "ada", "channel": "general", "text": text})
        return wait_until(
            lambda: [m["turn"] for m in shown(client, "ada")[before:] if m["turn"] and m["settled"]]
        )[0]

    def why(person):
        return client.get(f"/playground/trace?person={person}&channel=general&turn={turn}").text

    ask("ok" + script(remember("I keep bees")).replace("bees", "\\u0062ees"))
    turn = ask("Well?" + script(call("find_memories", query="keep")))
    assert why("bo").count("I keep bees") == 2
    client.post(
        "/playground/messages", json={"person": "ada", "channel": "general", "text": "/memory private"}
    )
    wait_until(lambda: runtime.store.list(".state/preferences"))
    assert [why(person).count("I keep bees") for person in ("ada", "bo")] == [2, 0]
