"""Text is planted through the front door, purged with the command, and looked for everywhere."""

import json
import logging
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from click.testing import CliRunner

from scrubjay.admin.cli.main import main
from scrubjay.core.chat import now
from scrubjay.platforms.webhook import message_job
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.bucket import BucketStore
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.failed import set_aside
from scrubjay.turn.pending import PendingTurn, PendingTurns
from tests.erasure.places import AppServerRoutes, RestRoutes, holding
from tests.letta_peer.agent import RestAgentUnderTest, everything, remember, script, system_prompt
from tests.letta_peer.app_server import AppServerUnderTest
from tests.playground.served import run
from tests.processes import wait_until
from tests.tiers import needs_server


class Killed(BaseException):
    pass


@pytest.fixture
def back_end():
    return "rest"


@pytest.fixture
def kept_in():
    return "folder"


@pytest.fixture
def letta(back_end, request):
    if not needs_server(request.node):
        return request.getfixturevalue("scripted_letta")
    if back_end == "rest":
        letta = RestAgentUnderTest(request.getfixturevalue("peer"))
        letta.routes = RestRoutes(letta)
    else:
        letta = AppServerUnderTest(peer := request.getfixturevalue("app_server"))
        letta.routes = AppServerRoutes(letta, peer)
    return letta


@pytest.fixture
def bot(start, kept_in, request, monkeypatch):
    if kept_in == "folder":
        return start()
    storage = request.getfixturevalue("storage")
    monkeypatch.setitem(BucketStore.__init__.__kwdefaults__, "write_interval", storage.write_interval)
    bot = start(**storage.env)
    bot.configure()
    request.addfinalizer(lambda: bot.runtime.queue.close(wait_seconds=2))
    return bot


@pytest.fixture
def scrubjay(bot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 1)
    monkeypatch.setattr(logging.root, "handlers", [])
    return lambda *words, typed=None: CliRunner().invoke(main, words, typed, bot.env, catch_exceptions=False)


@pytest.fixture
def secret():
    return f"secret{uuid.uuid4().hex[:8]}"


def call(tool, **arguments):
    return {"calls": [[tool, arguments]]}


def spelled(*steps):
    """A script whose words reach the agent's side of the turn, and cannot be found in the question."""
    return script(*steps).replace("secret", "\\u0073ecret")


def with_file(chat, text):
    if chat.name == "discord":
        return {"file": chat.service.attachment("notes.txt", text.encode())}
    return {"subtype": "file_share", "files": [chat.service.file("notes.txt", text.encode())]}


def found(bot, letta, text):
    return holding(bot.runtime.store, text) + [
        route for route, body in letta.routes.dump().items() if text in body
    ]


def contents(store):
    # The embedded queue gives up a job's lease just after the job has gone.
    wait_until(lambda: not store.list(".state/leases"))
    return {path: store.read(path).data for path in store.list("")}


@pytest.mark.parametrize(
    ("chat", "back_end", "kept_in"),
    [
        ("discord", "rest", "folder"),
        ("slack", "app_server", "bucket"),
    ],
    indirect=["chat"],
)
@pytest.mark.server
def test_a_purged_person_is_nowhere_and_does_not_come_back(bot, chat, letta, scrubjay, secret):
    store, services = bot.runtime.store, bot.runtime.services
    ada, bob, general, other = chat.user("ada"), chat.user("bob"), chat.channel(), chat.channel("other")
    chat.say(general, ada, f"overheard {secret}")
    steps = (
        {"think": secret, **remember(secret)},
        call("create_memory", content=f"walnut {secret}"),
        call("schedule_event", text=secret, cron="0 9 1 1 *", timezone="UTC"),
        {"say": f"answer {secret}"},
    )
    chat.ask(bot, general, ada, f"asked {secret}{script(*steps)}")
    chat.ask(bot, chat.channel("files"), ada, "read this", **with_file(chat, secret))
    chat.ask(bot, chat.dm(ada), ada, f"direct {secret}{script(remember(secret), {'say': secret})}")
    chat.ask(bot, general, ada, f"private {secret}{script({'say': secret})}", private=True)
    steps = remember("bobs-entry"), call("create_memory", content="bobs-note"), {"say": "bobs-answer"}
    chat.ask(bot, general, bob, f"bobs-question{script(*steps)}")
    chat.ask(
        bot, general, bob, f"bobs-private{script(call('search_history', query='asked'), {})}", private=True
    )
    about = call("create_memory", content=secret, attached_to=[{"type": "user", "id": ada}])
    chat.ask(bot, other, bob, f"who is <@{ada}>?{spelled(about, {'say': f'she is {secret}'})}")
    chat.ask(bot, chat.dm(bob), bob, f"look{script(call('find_memories', query='walnut'), {})}")
    # Letta copies a block that happens to be attached into a new conversation, and into the agent.
    if blocks := services.models.agent.blocks:
        (block,) = blocks.find([letta.label(chat.name, ada)]).values()
        blocks.attach(block.id)
        blocks.write(block, f"{block.value}!")
    chat.ask(bot, chat.channel("unrelated"), bob, "bobs-elsewhere")
    unanswered = chat.question(general, ada, f"failed {secret}")
    event = {"interaction": unanswered.payloads[0]} if chat.name == "discord" else unanswered.payloads[0]
    set_aside(store, message_job(chat.name, "1", general, event), "It failed.")
    store.write(f".state/drafts/{secret}", secret.encode())
    planted = " ".join(found(bot, letta, secret))
    for place in "log.jsonl", "context.jsonl", "attachments/", "notes/", "events/", "private/", "failed/":
        assert place in planted

    result = scrubjay("purge", "--user", ada, typed="y\n")

    assert result.exit_code == 0, result.output
    assert found(bot, letta, secret) == []
    assert holding(store, f'"{ada}"') == [".state/erased.json"]
    assert not blocks or blocks.find_under(letta.label(chat.name, ada)) == []
    log = store.read(f"{chat.folder(general)}/log.jsonl").data.decode()
    assert "bobs-question" in log
    assert [line["text"] for line in map(json.loads, log.splitlines()) if line["isBot"]] == ["bobs-answer"]

    assert scrubjay("backfill", "--all").exit_code == 0
    bot.run_schedule()
    chat.ask(bot, other, bob, f"and <@{ada}> now?")
    chat.ask(bot, general, bob, "afterwards, bobs-note", private=True)
    (asked,) = map(everything, letta.model.requests("afterwards"))
    assert all(kept in asked for kept in ("bobs-entry", "bobs-private", "bobs-note"))
    assert found(bot, letta, secret) == []
    assert holding(store, "bobs-elsewhere")


@pytest.mark.server
def test_a_purged_channel_is_nowhere_however_often_the_purge_is_killed(
    bot, on_discord, letta, scrubjay, secret, monkeypatch
):
    chat, store = on_discord, bot.runtime.store
    ada = chat.user("ada")
    room, general, dm = chat.channel("room", private=True, members=[ada]), chat.channel(), chat.dm(ada)
    steps = remember(secret), call("create_memory", content=secret), {"say": secret}
    chat.ask(bot, room, ada, secret + script(*steps), **with_file(chat, secret))
    chat.ask(bot, room, ada, secret + script(*steps), private=True)
    chat.ask(bot, general, ada, "kept" + script(remember("public-entry"), {}))
    chat.ask(bot, dm, ada, "direct" + script(remember("direct-entry"), {}))
    before = contents(store)

    shown = scrubjay("purge", f"<#{room}>", "--dry-run")
    assert "5  log lines" in shown.output
    assert scrubjay("purge", room, typed="n\n").exit_code == 1
    assert contents(store) == before

    delete = FolderStore.delete

    def dying(self, path, **options):
        existed = self.stat(path)
        delete(self, path, **options)
        if existed and "/leases/" not in path and "/purges/" not in path:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "delete", dying)
        result, kills = None, -1
        while result is None:
            kills += 1
            with suppress(Killed):
                result = scrubjay("purge", "--channel", chat.folder(room), "--yes")
    assert kills > 3
    assert result.output.startswith("Resuming")
    assert found(bot, letta, secret) == []

    chat.ask(bot, room, ada, "afterwards")
    assert scrubjay("backfill", "--all").exit_code == 0
    assert found(bot, letta, secret) == []
    assert scrubjay("purge", dm, "--yes").exit_code == 0
    assert found(bot, letta, "direct-entry") == []
    assert "public-entry" in letta.blocks(letta.label("discord", ada))[0].value


@pytest.mark.server
def test_summaries_go_from_when_the_person_was_heard_also_after_retention(
    bot, on_discord, letta, scrubjay, secret
):
    chat = on_discord
    ada, bob, general = chat.user("ada"), chat.user("bob"), chat.channel()
    chat.say(general, ada, secret, age=3 * 24 * 3600)
    for _ in range(2):
        chat.ask(bot, general, bob, "hello")
    chat.ask(bot, general, bob, "full" + script({"say": "ok", "prompt_tokens": 127_000}))
    bot.configure(retentionDays=2)
    bot.run_schedule()
    assert holding(bot.runtime.store, secret) == []
    assert holding(bot.runtime.store, "SCRIPTED SUMMARY")
    assert found(bot, letta, secret) == []

    assert scrubjay("purge", f"<@{ada}>", "--yes").exit_code == 0
    assert found(bot, letta, secret) + holding(bot.runtime.store, "SCRIPTED SUMMARY") == []


@pytest.mark.server
def test_a_running_turn_is_waited_for_and_edits_staged_pages_and_the_index_go(
    bot, on_slack, letta, scrubjay, secret
):
    chat, store, search = on_slack, bot.store, bot.runtime.services.search
    ada, bob, general = chat.user("ada"), chat.user("bob"), chat.channel()
    messages = [
        chat.say(general, user, f"{word} " * 3000) for user, word in [(ada, secret), (bob, "bobs-words")] * 2
    ]
    for message in messages:
        chat.service.deliver(f"{bot.url}/slack", chat.service.events(message)[0])
    bot.idle()
    chat.service.deliver(f"{bot.url}/slack", chat.service.edit(messages[0], f"edited {secret}"))
    bot.idle()
    store.write(f".state/backfill/{general}/staged/1.json", json.dumps({"id": ada, "text": secret}).encode())
    assert search.search(general, secret, 5, {})
    assert store.list(".state/index")
    assert f".state/revisions/{general}.jsonl" in holding(store, secret)
    chat.send(
        bot, chat.question(general, bob, "slow" + script({"say": "bobs-answer", "gate": letta.model.gate()}))
    )
    wait_until(lambda: letta.model.requests("slow"))

    with ThreadPoolExecutor(1) as pool:
        purging = pool.submit(scrubjay, "purge", ada.lower(), "--yes")
        wait_until(lambda: store.stat(".state/erased.json"))
        letta.model.open()
        assert purging.result().exit_code == 0
    bot.idle()

    assert found(bot, letta, secret) + store.list(".state/index") == []
    assert search.search(general, secret, 5, {}) == []
    assert [line["text"][:4] for line in bot.lines(general)] == ["bobs", "bobs", "slow", "bobs"]


def test_a_question_that_a_dead_worker_left_is_never_answered(bot, on_slack, letta, scrubjay, secret):
    chat = on_slack
    ada = chat.user("ada")
    question = chat.question(chat.dm(ada), ada, secret)
    incoming = bot.runtime.platforms["slack"].receive(question.payloads[0])
    job = message_job("slack", question.ts, question.channel, question.payloads[0])
    PendingTurns(bot.store).add(PendingTurn(job=job, trigger=incoming))

    assert "1  waiting or set-aside jobs" in scrubjay("purge", ada, "--yes").output
    chat.send(bot, question)
    bot.idle()

    assert holding(bot.store, secret) + letta.model.requests() == []


def test_a_question_that_was_still_in_the_queue_is_neither_answered_nor_kept(
    bot, on_slack, letta, scrubjay, secret
):
    ada = on_slack.user("ada")
    on_slack.ask(bot, on_slack.dm(ada), ada, "hello")
    late = [on_slack.question(on_slack.channel(), ada, secret, mention=mention) for mention in (True, False)]
    assert scrubjay("purge", ada, "--yes").exit_code == 0
    for question in late:
        on_slack.send(bot, question)
    bot.idle()
    assert holding(bot.store, secret) + letta.model.requests(secret) == []


@pytest.mark.server
def test_the_embedded_server_keeps_nothing_in_the_workspace(tmp_path, secret):
    def files():
        return [
            path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
        ]

    assert run(tmp_path, "chat", f"Remember that I like {secret}").returncode == 0
    assert {"context.jsonl", "log.jsonl"} <= {path.name for path in files()}
    assert [path for path in files() if "letta" in path.parts] == []
    result = run(tmp_path, "purge", "guest", "--yes")
    assert (result.returncode, result.stderr) == (0, "")
    assert files() == []
    assert run(tmp_path, "chat", "hello again").returncode == 0
    assert files() == []


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ((), "Name one person"),
        (("U1", "--channel", "C1"), "Name one person"),
        (("--user", "../x"), "not a person's id"),
        (("--channel", "../x"), "has no channel"),
        (("--channel", ""), "has no channel"),
        (("C0123456789",), "has no channel"),
    ],
)
def test_a_wrong_name_is_refused(scrubjay, words, advice):
    result = scrubjay("purge", *words, "--yes")
    assert result.exit_code != 0
    assert advice in result.output


@pytest.mark.server
def test_a_message_that_was_only_ever_quoted_is_erased(bot, discord, letta, scrubjay, secret):
    ada, bob, channel = discord.user(), discord.user(), discord.channel()
    old = discord.say(channel, ada, secret, age=100)
    for number in range(25):
        discord.say(channel, bob, f"filler {number}", age=50)
    reply = discord.say(
        channel, bob, f"<@{discord.bot_id}> true?{spelled({'say': f'{secret}? Yes.'})}", reply_to=old
    )
    bot.post("/discord", json=discord.event(reply)).raise_for_status()
    bot.idle()
    assert f"> {secret}" in everything(letta.model.requests()[-1])

    assert scrubjay("purge", "--user", ada, "--yes").exit_code == 0

    bot.post(
        "/discord", json=discord.event(discord.say(channel, bob, f"<@{discord.bot_id}> so?", reply_to=old))
    )
    bot.idle()
    assert secret not in everything(letta.model.requests("so?")[0])
    assert found(bot, letta, secret) == []


@pytest.mark.server
def test_a_strangers_message_with_the_same_id_in_another_channel_stays(
    bot, on_slack, letta, scrubjay, secret
):
    ada, bob, ours, theirs = on_slack.user(), on_slack.user(), on_slack.channel(), on_slack.channel()
    ts = on_slack.ask(bot, ours, ada, secret + script({"say": secret})).ts
    on_slack.ask(bot, theirs, bob, "bobs-question" + script({"say": "bobs-answer"}), ts=ts)
    on_slack.ask(bot, theirs, bob, "bobs-private", private=True)
    before = {
        path: data for path, data in contents(bot.store).items() if path.startswith((theirs, "private/"))
    }

    assert scrubjay("purge", ada, "--yes").exit_code == 0

    assert found(bot, letta, secret) == []
    assert before.items() <= contents(bot.store).items()


@pytest.mark.server
def test_a_public_channels_facts_go_with_it(bot, on_discord, letta, scrubjay, secret):
    ada, channel = on_discord.user(), on_discord.channel()
    on_discord.ask(bot, channel, ada, script(remember(secret)))
    on_discord.ask(bot, on_discord.channel(), ada, script(remember("kept-entry")))
    assert scrubjay("purge", "--channel", channel, "--yes").exit_code == 0
    assert found(bot, letta, secret) == []
    assert "kept-entry" in letta.blocks(letta.label("discord", ada))[0].value


@pytest.mark.server
def test_memories_move_with_the_workspace_to_another_server_and_are_purged_there(tmp_path, letta, secret):
    def files():
        return [
            path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
        ]

    assert run(tmp_path, "chat", f"Remember that I like {secret}").returncode == 0
    assert run(tmp_path, "chat", "hello", **letta.env).stdout == "ok\n"
    assert f"> I like {secret}" in system_prompt(letta.model.requests()[-1])
    assert "log.jsonl" in {path.name for path in files()}
    result = run(tmp_path, "purge", "--user", "guest", "--yes", **letta.env)
    assert (result.returncode, result.stderr) == (0, "")
    assert files() + [route for route, body in letta.routes.dump().items() if secret in body] == []
    assert run(tmp_path, "chat", "hello again").returncode == 0


@pytest.mark.server
def test_a_damaged_record_hides_no_conversation_from_the_purge(bot, on_slack, letta, scrubjay, secret):
    ada = on_slack.user()
    on_slack.ask(bot, on_slack.dm(ada), ada, secret)
    assert any("context.jsonl" in place for place in found(bot, letta, secret))
    bot.store.write(*bot.store.list(".state/conversations"), b"{cut")
    assert scrubjay("purge", ada, "--yes").exit_code == 0
    assert found(bot, letta, secret) == []


@pytest.mark.server
def test_a_block_that_a_purge_could_not_reach_does_not_bring_the_facts_back(
    bot, on_slack, letta, peer, scrubjay, secret
):
    ada, own = on_slack.user(), dict(bot.env)
    on_slack.ask(bot, on_slack.channel(), ada, script(remember(secret)))
    bot.env |= RestAgentUnderTest(peer).env
    assert scrubjay("purge", ada, "--yes").exit_code == 0
    bot.env |= own
    on_slack.ask(bot, on_slack.channel(), on_slack.user(), f"who is <@{ada}>?")
    assert (
        secret
        not in everything(letta.model.requests()[-1]) + letta.blocks(letta.label("slack", ada))[0].value
    )
    assert holding(bot.store, secret) == []


def test_a_purge_that_ends_just_before_a_turn_has_its_lease_is_obeyed(
    on_slack, slack, bot, letta, monkeypatch
):
    channel, ada, store = slack.channel(), slack.user(), bot.runtime.store
    slack.say(channel, ada, "my password", age=60)
    monkeypatch.setattr("scrubjay.turn.drain.FRESH_SECONDS", 600)
    was_read, read, write = threading.Event(), store.read, store.write

    def reading(path):
        stored = read(path)
        if path == TOMBSTONES.path():
            was_read.set()
        return stored

    def writing(path, *data, **options):
        if "/leases/conversations/" in path:
            was_read.wait()
            TOMBSTONES.at(store).update(lambda erased: erased.people.update({ada: now()}))
        return write(path, *data, **options)

    monkeypatch.setattr(store, "read", reading)
    monkeypatch.setattr(store, "write", writing)
    assert on_slack.ask(bot, channel, slack.user(), "hello").texts == ["ok"]
    assert "password" not in str(letta.model.requests())


def edit(bot, chat, message, text):
    edited = chat.service.edit(message, text)
    if chat.name == "discord":
        bot.post("/discord", json=chat.service.event(edited, "MESSAGE_UPDATE")).raise_for_status()
    else:
        chat.service.deliver(f"{bot.url}/slack", edited)
    bot.idle()


@pytest.mark.parametrize("purged", ["--user", "--channel"])
def test_an_edit_of_a_purged_message_is_not_kept_but_that_of_a_later_one_is(
    bot, chat, scrubjay, secret, purged
):
    ada, channel = chat.user(), chat.channel()
    old = chat.say(channel, ada, "old", age=60)
    chat.ask(bot, channel, chat.user(), "hello")
    assert scrubjay("purge", purged, ada if purged == "--user" else channel, "--yes").exit_code == 0
    later = chat.say(channel, ada, "later", age=-5)
    chat.ask(bot, channel, chat.user(), "hello again")

    edit(bot, chat, old, secret)
    edit(bot, chat, later, "reworded")

    kept = b"".join(contents(bot.store).values()).decode()
    assert secret not in kept
    assert "reworded" in kept


def test_an_edit_of_a_message_that_no_log_has_goes_with_its_author(bot, chat, scrubjay, secret):
    ada, channel = chat.user(), chat.channel()
    chat.ask(bot, channel, chat.user(), "hello")
    edit(bot, chat, chat.say(channel, ada, "unheard"), secret)
    assert holding(bot.store, secret)
    assert scrubjay("purge", "--user", ada, "--yes").exit_code == 0
    assert holding(bot.store, secret) == []


def test_a_line_that_is_logged_while_the_operator_is_asked_goes_too(bot, scrubjay, secret, monkeypatch):
    def line(user, text):
        return (
            json.dumps({"date": now().isoformat(), "ts": text, "user": user, "text": text}).encode() + b"\n"
        )

    def confirming(*_, **__):
        for path in "C1/log.jsonl", "C2/log.jsonl":
            bot.store.write(path, line("U2", "kept") + line("U1", secret))

    bot.store.write("C1/log.jsonl", line("U2", "kept"))
    monkeypatch.setattr("click.confirm", confirming)
    assert scrubjay("purge", "--user", "U1").exit_code == 0
    assert holding(bot.store, secret) == []
    assert holding(bot.store, "kept") == ["C1/log.jsonl", "C2/log.jsonl"]
