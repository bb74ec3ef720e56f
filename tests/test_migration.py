"""A workspace that an earlier release wrote opens whole, wherever the migration is killed."""

import itertools
import json
import shutil
import subprocess
import uuid
from contextlib import suppress
from urllib.parse import quote

import psutil
import pytest

from scrubjay.app.migration import upgrade
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.formats import installed_at
from tests.bot import ROOT, bot_process
from tests.erasure.places import AppServerRoutes, RestRoutes
from tests.letta_peer.agent import RestAgentUnderTest, call, everything, remember, script, system_prompt
from tests.letta_peer.app_server import AppServerUnderTest
from tests.playground.served import run
from tests.processes import wait_until

RELEASES = {1: "f10b035bedc86ba0987fa13571d39af9a94c1267", 2: "b418e6bac9a4023dae6db5ba81e21cd4a0d35940"}
FACTS = {"fact-public": "server", "fact-room": "channel", "fact-dm": "personal", "fact-question": "personal"}


class Killed(BaseException):
    pass


@pytest.fixture(params=["rest", "app_server"])
def letta(request):
    kind, server = (
        (RestAgentUnderTest, "peer") if request.param == "rest" else (AppServerUnderTest, "app_server")
    )
    return kind(request.getfixturevalue(server))


def release_of(version, tmp_path):
    (folder := tmp_path / "release").mkdir()
    archive = subprocess.run(["git", "archive", RELEASES[version]], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    return folder


def files_in(store):
    return {path: store.read(path).data for path in store.list("") if "/leases/" not in path}


def facts_in(store):
    lines = [
        json.loads(line)
        for path in store.list(".state/people")
        for line in store.read(path).data.splitlines()
    ]
    return sorted((line["content"], line["scope"]["kind"], line["origin"]) for line in lines)


def migrate_with_a_kill(env, copy, writes, monkeypatch):
    """On a copy of the workspace. False if the migration made no more than that many writes."""
    shutil.copytree(env["SCRUBJAY_WORKSPACE"], copy)
    counter, config = itertools.count(1), read_config(env | {"SCRUBJAY_WORKSPACE": str(copy)})

    def dying(method):
        def call(store, path, *arguments, **options):
            # A dead process's lease would only have to run out.
            if "/leases/" not in path and next(counter) > writes:
                raise Killed
            return method(store, path, *arguments, **options)

        return call

    with monkeypatch.context() as patch, suppress(Killed):
        for name in "write", "delete":
            patch.setattr(FolderStore, name, dying(getattr(FolderStore, name)))
        upgrade(Runtime(config).services)
        return False
    upgrade(Runtime(config).services)
    return True


@pytest.mark.server
def test_everything_of_format_1_survives(on_slack, letta, env, start, tmp_path, monkeypatch):
    chat, store, release = on_slack, FolderStore(env["SCRUBJAY_WORKSPACE"]), release_of(1, tmp_path)
    ada, bob, hall, room = chat.user("ada"), chat.user("bob"), chat.channel(), chat.channel(private=True)
    with bot_process(env | {"SCRUBJAY_LEASE_SECONDS": "3"}, release, source=release / "main.py") as old:
        steps = (
            remember("fact-public"),
            call("create_memory", content="note-oaks"),
            call("schedule_event", text="reminder-ferns", at="2999-01-01T00:00Z"),
            {"say": "old-answer"},
        )
        thread = chat.ask(old, hall, ada, script(*steps)).ts
        chat.ask(old, room, ada, script(remember("fact-room")))
        chat.ask(old, chat.dm(ada), ada, script(remember("fact-dm")))
        chat.ask(old, hall, ada, script(remember("fact-question")), private=True)
        chat.command(old, hall, ada, "memory private")
        step = {"say": "late-answer", "gate": letta.model.gate()}
        waiting = chat.send(old, chat.question(chat.channel(), bob, "waiting" + script(step)))
        wait_until(lambda: letta.model.requests("waiting"))
        for process in *psutil.Process(old.process.pid).children(recursive=True), old.process:
            process.kill()
    letta.model.open()
    before, installed = files_in(store), installed_at(store)
    assert before[".state/format"] == b"1\n"

    shown = run(tmp_path, "migrate", "--dry-run", **env)
    assert (shown.returncode, "4  in " in shown.stdout, files_in(store)) == (0, True, before), shown
    unchanged = {
        path: data for path, data in before.items() if not path.startswith((".state/blocks", ".state/format"))
    }
    for writes in itertools.count():
        was_killed = migrate_with_a_kill(env, copy := tmp_path / f"copy-{writes}", writes, monkeypatch)
        moved = FolderStore(copy)
        assert facts_in(moved) == sorted((text, kind, "migrated") for text, kind in FACTS.items()), writes
        assert unchanged.items() <= files_in(moved).items()
        assert (moved.read(".state/format").data, moved.list(".state/blocks")) == (b"3\n", [])
        assert installed_at(moved) == installed
        if not was_killed:
            break
    assert writes > 4

    (bot := start()).run_schedule()
    assert waiting.texts == ["late-answer"]

    def asked(channel, user, *steps, **options):
        chat.ask(bot, channel, user, f"about <@{ada}>" + script(*steps), **options)
        request = letta.model.requests()[-1]
        return {fact.removeprefix("fact-") for fact in FACTS if fact in system_prompt(request)}, everything(
            request
        )

    facts, prompt = asked(hall, ada, call("find_memories"), call("list_events"), thread=thread)
    (note,) = bot.lines("notes/slack", f"{chat.service.team_id}.jsonl")
    assert facts == {"public"}
    assert [prompt.count(kept) > 1 for kept in (note["id"], "2999-01-01T00:00:00")] == [True, True]
    assert "> old-answer" in prompt
    assert asked(room, ada)[0] == {"public", "room"}
    assert asked(chat.dm(ada), ada)[0] == {"public", "dm", "question"}
    assert asked(room, bob)[0] == set()
    assert "nothing to do" in run(tmp_path, "migrate", **env).stdout


@pytest.mark.server
def test_everything_of_format_2_survives_and_its_letta_conversations_go(
    on_discord, letta, env, start, tmp_path, monkeypatch, request
):
    chat, store, release = on_discord, FolderStore(env["SCRUBJAY_WORKSPACE"]), release_of(2, tmp_path)
    ada, bob, hall, long = chat.user("ada"), chat.user("bob"), chat.channel(), chat.channel()
    word = uuid.uuid4().hex
    with bot_process(env, release, source=release / "main.py") as old:
        old.configure(learning=False, contextTokenLimit=10_000)
        chat.say(hall, bob, "overheard")
        steps = remember("fact-public"), call("create_memory", content="note-oaks"), {"say": "old-answer"}
        asked = chat.ask(old, hall, ada, word + script(*steps))
        chat.ask(old, chat.dm(ada), ada, "in-private" + script(remember("fact-dm"), {"say": "dm-answer"}))
        for number in range(4):
            chat.ask(old, long, bob, f"early-{number}")
        chat.ask(old, long, bob, script({"say": "full", "prompt_tokens": 12_000}))
    is_rest = isinstance(letta, RestAgentUnderTest)
    routes = RestRoutes(letta) if is_rest else AppServerRoutes(letta, request.getfixturevalue("app_server"))
    before = files_in(store)
    assert before[".state/format"] == b"2\n"
    assert any(word in body for body in routes.dump().values())

    kept = {path: data for path, data in before.items() if path != ".state/format"}
    for writes in itertools.count():
        was_killed = migrate_with_a_kill(env, copy := tmp_path / f"copy-{writes}", writes, monkeypatch)
        moved = files_in(FolderStore(copy))
        assert (moved[".state/format"], kept.items() <= moved.items()) == (b"3\n", True), writes
        if not was_killed:
            break
    assert writes > 1

    def prompt_in(channel, user, text):
        chat.ask(bot, channel, user, text)
        return everything(letta.model.requests()[-1])

    (bot := start()).run_schedule()
    assert [route for route, body in routes.dump().items() if word in body] == []
    prompt = prompt_in(hall, ada, "note-oaks?")
    wanted = "overheard", word, "> old-answer", "> fact-public", "> note-oaks"
    assert ([each for each in wanted if each not in prompt], "fact-dm" in prompt) == ([], False)
    assert all(
        each in prompt_in(chat.dm(ada), ada, "hi") for each in ("in-private", "> dm-answer", "fact-dm")
    )
    assert "SCRIPTED SUMMARY" in prompt_in(long, ada, "hi")
    bot.configure(deny={"users": [bob]})
    assert "SCRIPTED SUMMARY" not in prompt_in(long, ada, "hi")
    link = f"https://discord.com/channels/{chat.service.guild_id}/{hall}/{asked.ts}"
    assert "old-answer" in run(tmp_path, "why", link, **env).stdout


@pytest.mark.parametrize("agent", ["now", ""], ids=["named", "embedded"])
def test_an_earlier_agents_blocks_bring_back_nothing_that_was_erased(tmp_path, agent):
    store, long_ago = FolderStore(tmp_path), "2020-01-01T00:00:00Z"
    blocks = {
        "/before/slack/users/U1": "moved along",
        "/before/slack/users/U1/C1": "[book:C1] in a purged channel",
        "/before/slack/users/U2": "of a purged person",
        "/before/slack/users/U3": "forgotten since",
        "/now/slack/users/U3": "",
        "/now/slack/users/U2": "said after the purge",
    }
    for label, text in blocks.items():
        store.write(f".state/blocks/{quote(label, safe='')}", text.encode())
    store.write(
        ".state/erased.json", json.dumps({"people": {"U2": long_ago}, "folders": {"C1": long_ago}}).encode()
    )
    store.write(".state/format", b"1\n")
    env = {"SCRUBJAY_WORKSPACE": str(tmp_path), "LETTA_AGENT_ID": agent, "LETTA_BASE_URL": "ws://127.0.0.1:0"}
    upgrade(Runtime(read_config(env)).services)
    assert [text for text, *_ in facts_in(store)] == ["moved along", "said after the purge"]
