import json
from pathlib import Path

import pytest

from scrubjay.core.chat import Channel, Revision, now
from scrubjay.memory.history.revisions import Revisions
from scrubjay.storage.folder import FolderStore

FOLDER = "discord/1/2"
TEXTS = ["bees make honey", "the kettle is broken", "clipboard \x1b]52;c;eA==\x07 \x9b2J\nforged"]
LINES = [
    {"date": f"2026-03-0{n}T09:15:00.000Z", "ts": str(n), "userName": "ada", "text": text, "mine": n}
    for n, text in enumerate(TEXTS, 1)
]


@pytest.fixture(autouse=True)
def store(tmp_path):
    store = FolderStore(tmp_path / "workspace")
    store.write(f"{FOLDER}/log.jsonl", "".join(json.dumps(line) + "\n" for line in LINES).encode())
    return store


def test_each_line_of_input_gets_one_line_of_json(scrubjay):
    queries = "\ufeffhoney\r\n\nzebra\nkettle".encode()
    printed = scrubjay("search", f"{FOLDER}/", "--limit", "1", "--json", stdin=queries).stdout
    assert list(map(json.loads, printed.splitlines())) == [[LINES[0]], [], [], [LINES[1]]]


def test_chat_text_cannot_steer_the_terminal(scrubjay):
    [line] = scrubjay("search", FOLDER, "clipboard", "--limit", "1").stdout.splitlines()
    assert line.startswith("2026-03-03T09:15:00.000Z  ada: clipboard")
    assert line.isprintable()
    printed = scrubjay("search", FOLDER, "clipboard", "--json").stdout
    assert printed.strip().isprintable()
    assert json.loads(printed)[0] == LINES[2]


def test_edits_and_deletions_apply(scrubjay, store):
    channel = Channel(platform="discord", id="2", server="1", is_dm=False)
    with Revisions(store, FOLDER) as revisions:
        changes = {"1": None, "2": "the toaster is broken"}
        revisions.record(Revision(channel=channel, ts=ts, text=t, date=now()) for ts, t in changes.items())
    printed = scrubjay("search", FOLDER, "--limit", "1", stdin="honey\ntoaster\n").stdout
    assert printed.splitlines() == [
        "> honey",
        "Nothing matches.",
        "> toaster",
        "2026-03-02T09:15:00.000Z  ada: the toaster is broken",
    ]


def test_a_discord_channel_is_found_by_its_id_alone(scrubjay, store):
    store.write("private/discord/1/2/log.jsonl", json.dumps(LINES[0] | {"text": "private honey"}).encode())
    assert json.loads(scrubjay("search", "2", "honey", "--limit", "1", "--json").stdout) == [LINES[0]]


def test_an_unknown_channel_is_an_error_that_offers_known_ones(scrubjay):
    assert f"such as {FOLDER}." in scrubjay("search", "general", "honey", exits=1).stderr
    assert "not a path within" in scrubjay("search", "../workspace", "honey", exits=1).stderr
    elsewhere = {"SCRUBJAY_WORKSPACE": "other"}
    Path("other").mkdir()
    assert "check SCRUBJAY_WORKSPACE" in scrubjay("search", FOLDER, "x", env=elsewhere, exits=1).stderr
