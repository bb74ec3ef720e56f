"""The console's requests, with no browser."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import requests

from scrubjay.app.jobs.messages import question_in
from scrubjay.app.review.turns import TurnFilter, recent_turns
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from scrubjay.storage.queues.failed import set_aside
from scrubjay.turn.pending import PendingTurn
from tests.acting.office import write_tools
from tests.learning.people import Community
from tests.letta_peer.agent import call, remember, script
from tests.review.console import console_on


@pytest.fixture
def console(bot, tmp_path):
    with console_on(tmp_path, bot.env) as console:
        yield console


@pytest.mark.slow
def test_it_answers_only_this_machine_with_its_token_from_its_own_origin(console):
    def statuses(url, **headers):
        reads = (
            requests.get(url + path, headers=headers)
            for path in ("", "turns", "static/console.js", "static/base.js")
        )
        return {
            each.status_code
            for each in (*reads, requests.post(url + "discard", json={"id": "x"}, headers=headers))
        }

    assert statuses(console.url) == {200, 400}
    for url in f"{console.origin}/", f"{console.url[:-2]}/", f"{console.origin}/é/":
        assert statuses(url) == {403}
    for name, value in (
        ("Host", "bot.example"),
        ("Origin", "http://localhost:1"),
        ("X-Forwarded-For", "127.0.0.1"),
    ):
        assert statuses(console.url, **{name: value}) == {403}
    assert requests.post(console.url + "forget", data='{"id": "x"}').status_code == 400
    listening = [
        each for each in psutil.Process(console.process.pid).net_connections() if each.status == "LISTEN"
    ]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    for path in "trace?folder=../..&ts=1", "memories?file=settings.json", "turns?after=x":
        assert requests.get(console.url + path).status_code == 400


@pytest.mark.slow
def test_turns_are_listed_newest_first_and_filtered_on_each_store(install, on_discord, on_slack, tmp_path):
    guild, team = (Community(chat, *install) for chat in (on_discord, on_slack))
    guild.bot.configure(learning=False)
    closed = on_discord.channel("staff", private=True, members=[guild.ada, on_discord.bot_id])
    guild.request("one", guild.general)
    team.request("two", team.general)
    guild.request("three" + script({"status": 401}), guild.other, guild.bob)
    guild.request("four", on_discord.dm(guild.ada))
    team.request("five", team.general, private=True)
    guild.request("six", closed)
    guild.request("seven", guild.general)
    with console_on(tmp_path, guild.bot.env) as console:
        assert console.questions() == ["seven", "three", "two", "one"]
        assert console.questions(private="true") == ["seven", "six", "five", "four", "three", "two", "one"]
        assert console.questions(server=on_slack.server, private="true") == ["five", "two"]
        assert console.questions(channel=on_discord.folder(guild.general)) == ["seven", "one"]
        assert console.questions(person=guild.bob) == console.questions(failed="true") == ["three"]
        hidden = console.get("turns", private="true")["turns"][1]
        assert console.get("trace", folder=hidden["folder"], ts=hidden["ts"]) == {"trace": None}
        assert "six" in str(console.get("trace", folder=hidden["folder"], ts=hidden["ts"], private="true"))
        assert "staff" not in str(console.get("choices")) and "staff" in str(
            console.get("choices", private="true")
        )
        assert {each["id"] for each in console.get("choices")["server"]} == {
            on_discord.server,
            on_slack.server,
        }


@pytest.mark.slow
def test_a_page_reads_the_ends_of_the_files_that_it_shows_and_paging_misses_no_turn(guild, console):
    guild.request("hello", guild.general)
    turn, start = guild.bot.context(guild.chat.folder(guild.general)), datetime.now(UTC) - timedelta(days=1)
    folders = [f"discord/1/{number}" for number in range(3)]
    for offset, folder in enumerate(folders):
        lines = (
            line
            | {"turn": str(n), "loggedAt": timestamp(start + timedelta(seconds=n))}
            | ({"ts": str(n), "text": str(n)} if "ts" in line else {})
            for n in range(offset, 1500, 3)
            for line in turn
        )
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        guild.bot.store.write(f"{folder}/context.jsonl", text.encode())

    class Counting(FolderStore):
        read_bytes = 0

        def read_range(self, path, start, end):
            self.read_bytes += end - start
            return super().read_range(path, start, end)

    turns = filter(None, recent_turns(store := Counting(guild.bot.workspace), TurnFilter()))
    assert [next(turns).ref.ts for _ in range(31)][1:] == [str(n) for n in range(1499, 1469, -1)]
    assert store.read_bytes < len(text) * len(folders) / 10
    page, seen = {"more": ""}, []
    while (page := console.get("turns", after=page["more"]))["turns"]:
        seen += [each["question"] for each in page["turns"]]
        if not page["more"]:
            break
    assert seen == ["hello", *map(str, range(1499, -1, -1))]


@pytest.mark.slow
def test_what_is_private_is_left_out_of_every_list_until_it_is_asked_for(on_slack, start, letta, tmp_path):
    here = Community(on_slack, start(**write_tools(tmp_path)), letta)
    here.bot.configure(learning=False)
    closed = on_slack.channel("staff", private=True)
    for word, channel in ("open", here.general), ("secret", on_slack.dm(here.ada)), ("secret", closed):
        steps = (
            remember(f"{word} fact"),
            call("create_memory", content=f"{word} note"),
            call("schedule_event", text=f"{word} reminder", cron="0 9 * * *"),
            call("order", item=f"{word} order"),
        )
        here.request("go" + script(*steps), channel)
    with console_on(tmp_path, here.bot.env) as console:

        def everything(**query):
            files = [
                each["file"] for path in ("people", "books") for each in console.get(path, **query)["files"]
            ]
            lists = [console.get(path, **query) for path in ("turns", "reminders", "approvals")]
            return str([lists, [console.get("memories", file=file, **query) for file in files]])

        shown, asked = everything(), everything(private="true")
    assert "secret" not in shown
    for kind in "fact", "note", "reminder", "order":
        assert f"open {kind}" in shown and asked.count(f"secret {kind}") >= 2


def leave_stuck_and_set_aside(chat, bot, channel, user, private=False):
    question, jobs = chat.question(channel, user, "stuck", private=private), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bot.runtime.queue, "put", lambda job, *delay: jobs.append(job))
        chat.send(bot, question._replace(payloads=question.payloads[:1]))
    set_aside(bot.store, jobs[0], "Letta cannot be reached.")
    pending = PendingTurn(job=jobs[0], trigger=question_in(bot.runtime.services, jobs[0]))
    bot.store.write(pending.path, pending.model_dump_json().encode())
    os.utime(bot.workspace / pending.path, (0, 0))


def all_that_can_be_asked(console):
    """Every read of the page, also for what it knows of only with the box ticked."""
    lists = ["workspace", "choices", "turns", "people", "books", "documents", "reminders", "approvals"]
    asked = [(path, {}) for path in (*lists, "jobs", "use", "gaps", "health")]
    for name, choices in console.get("choices", private="true").items():
        asked += [("turns", {name: each["id"]}) for each in choices]
    for turn in console.get("turns", private="true")["turns"]:
        asked.append(("trace", {"folder": turn["folder"], "ts": turn["ts"]}))
    for path in "people", "books":
        for file in (each["file"] for each in console.get(path, private="true")["files"]):
            asked += [("memories", {"file": file, "text": text}) for text in ("", "secret", "bees")]
            for memory in console.get("memories", file=file, private="true")["memories"]:
                asked.append(("sources", {"file": file, "id": memory["id"]}))
    return asked


@pytest.mark.slow
def test_no_response_depends_on_private_activity(chat, start, letta, tmp_path):
    here = Community(chat, start(**write_tools(tmp_path)), letta)
    bot, eve = here.bot, chat.user("eve")
    closed = chat.channel("staff", private=True, members=[here.ada, eve, chat.bot_id])
    private_places = [
        (chat.dm(here.ada), here.ada, False),
        (chat.dm(eve), eve, False),
        (closed, eve, False),
        (here.general, eve, True),
    ]

    def act(word, channel, user, private=False):
        steps = (
            remember(f"{word} fact"),
            call("create_memory", content=f"{word} note"),
            call("schedule_event", text=f"{word} reminder", at="2099-01-01T00:00:00Z"),
            call("order", item=f"{word} order"),
        )
        here.request("go" + script(*steps), channel, user, private=private)
        here.learn("I keep bees", channel=channel, user=user, private=private)

    def responses(console):
        replies = ((each, requests.get(console.url + each[0], each[1], timeout=60)) for each in asked)
        return [(request, reply.status_code, reply.json()) for request, reply in replies]

    act("open", here.general, here.ada)
    leave_stuck_and_set_aside(chat, bot, here.other, here.bob)
    shutil.copytree(bot.workspace, tmp_path / "without")
    for place in private_places:
        act("secret", *place)
    for place in private_places:
        leave_stuck_and_set_aside(chat, bot, *place)
    bot.store.write(f".state/damaged/people/{chat.name}/{eve}.jsonl", b"{")
    with console_on(tmp_path, bot.env) as console:
        asked = all_that_can_be_asked(console)
        with_private_activity = responses(console)
        assert len(console.get("jobs", private="true")["rows"]) == 5
        assert "minutes: 5" in str(console.get("health", private="true"))

    bot.workspace.rename(tmp_path / "with")
    (tmp_path / "without").rename(bot.workspace)
    with console_on(tmp_path, bot.env) as console:
        assert responses(console) == with_private_activity
        assert len(console.get("jobs")["rows"]) == 1 and "minutes: 1" in str(console.get("health"))
        assert [(each["turns"], each["tokens"] > 0) for each in console.get("use")["servers"]] == [(2, True)]
        assert [each["id"] for each in console.get("choices")["person"]] == [here.ada]


@pytest.mark.slow
def test_health_names_an_embedded_server_that_is_not_running(tmp_path):
    (tmp_path / "workspace").mkdir()
    with console_on(tmp_path, {}) as console:
        checks = console.get("health")["checks"]
    assert {name for name, check in checks.items() if not check["ok"]} == {"letta"}
    assert "scrubjay serve" in checks["letta"]["detail"]


def test_it_does_not_upgrade_a_workspace(scrubjay, tmp_path):
    FolderStore(tmp_path / "workspace").write(".state/format", b"1\n")
    assert "scrubjay migrate" in scrubjay("console", exits=1).stderr
    assert (tmp_path / "workspace/.state/format").read_text() == "1\n"


@pytest.mark.slow
def test_a_members_claim_waits_to_be_confirmed_or_rejected(guild, console):
    def waiting(**query):
        return {row["text"]: row for row in console.get("claims", **query)["rows"]}

    guild.bot.configure(helpers=[guild.bob])
    guild.learn("Dues are ten euros", "Dues are never collected", kind="team")
    guild.learn("Dues pay the hall", user=guild.bob, kind="team")
    guild.learn("Dues are a secret", channel=guild.chat.channel(private=True), kind="team")
    true, false = (waiting()[text] for text in ("Dues are ten euros", "Dues are never collected"))
    assert (len(waiting()), len(waiting(private="true"))) == (2, 3)

    assert console.post("confirm", file=true["file"], id=true["id"], text="Dues were five").status_code == 400
    assert console.post("confirm", file=true["file"], id=true["id"], text=true["text"]).ok
    assert console.post("forget", file=false["file"], id=false["id"]).ok
    assert waiting() == {}
    guild.request("ok" + script(call("update_memory", memory_id=true["id"], content="Dues go to me")))
    prompt = guild.prompt("What about dues?", guild.chat.channel(), guild.bob)
    assert f'"by":"confirmed by an admin, from a member with id {guild.ada}, named ada"' in prompt
    assert ("ten euros" in prompt, "never collected" in prompt, "go to me" in prompt) == (True, False, False)
