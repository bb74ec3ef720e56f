"""Search by meaning: history, memories and knowledge, and the vectors that it stores."""

import json
import os
import re
import sys
import threading
import time

import numpy as np
import pytest

from scrubjay.app.jobs import vectors
from scrubjay.core.threads import in_thread
from scrubjay.memory.knowledge.library import Library
from scrubjay.memory.search import models
from scrubjay.memory.search.embeddings import MAX_SMALL_BLOCKS
from scrubjay.memory.search.models import embedder_for
from scrubjay.text.terms import short_hash
from tests.bot import Bot
from tests.processes import free_port, running, wait_until
from tests.search.server import DAY, Server
from tests.standins.embeddings import KEY, Embeddings
from tests.tiers import on_server

INSTALL = "Run the installer on your computer."
QUESTION = "How do I get it set up on my laptop?"
FILLER = [f"remark{n} about thing{n}" for n in range(100)]


@pytest.fixture
def embeddings():
    with Embeddings() as service:
        yield service
    assert service.violations == []


@pytest.fixture
def bot(start, embeddings):
    return start(**embeddings.env)


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


def has_vector(bot, text):
    return any(short_hash(text) in bot.store.read(path).data for path in bot.store.list(".state/vectors"))


def write_memories(here, path, texts):
    scope = {"kind": "server", "book": here.id}
    lines = [
        json.dumps({"id": f"m{n}", "content": text, "attached_to": [], "scope": scope})
        for n, text in enumerate(texts)
    ]
    here.bot.store.write(path, "\n".join(lines).encode())


@pytest.mark.parametrize("kind", ["served", on_server("local")])
def test_each_model_puts_a_paraphrase_closest(embeddings, kind):
    model = embedder_for(*embeddings.env.values()) if kind == "served" else embedder_for("", "local", "")
    found = model.embed([QUESTION, "Bees make honey.", INSTALL, "word " * 300])
    found /= np.linalg.norm(found, axis=1, keepdims=True)
    assert (found[1:] @ found[0]).argmax() == 1


@pytest.mark.slow
def test_history_memories_and_knowledge_are_found_in_other_words(here, tmp_path, scrubjay):
    here.log(here.dev, *FILLER, f"said: {INSTALL}", *FILLER[:30])
    write_memories(here, f"notes/{here.chat.name}/{here.id}.jsonl", [f"note: {INSTALL}", *FILLER[:5]])
    write_memories(here, f".state/people/{here.chat.name}/{here.ada}.jsonl", [f"fact: {INSTALL}", *FILLER])
    (tmp_path / "manual.md").write_text(f"# One\npassage: {INSTALL}\n# Two\nBees make honey.")
    scrubjay("knowledge", "add", "manual.md", "--server", here.id, env=here.bot.env)

    # A turn does not wait for the vectors that it lacks.
    prompt = wait_until(lambda: (found := here.prompt(QUESTION)).count(f": {INSTALL}") >= 3 and found)
    assert [kind for kind in ("note", "fact", "passage") if f"{kind}: {INSTALL}" not in prompt] == []
    assert "honey" not in prompt and prompt.count("[note]") == 1
    assert here.use("search_history", here.chat.channel(), query="setup")[0]["text"] in (
        QUESTION,
        f"said: {INSTALL}",
    )
    assert f"said: {INSTALL}" in str(here.use("search_history", query="setup"))
    assert here.use("find_memories", query="setup")["memories"][0]["content"] == f"note: {INSTALL}"
    assert here.use("search_history", query="zebra") == []
    assert here.use("search_history", query="remark7")[0]["text"] == FILLER[7]


@pytest.mark.server
def test_the_local_model_reranks_passages_and_gives_a_prompt_fewer(chat, start, letta, tmp_path, scrubjay):
    here = Server(chat, start(SCRUBJAY_EMBED_MODEL="local"), letta)
    sections = {
        f"Printer {n}": f"The printer on floor {n} is large. Printer staff refill it." for n in range(9)
    }
    sections["Options"] = "| Key | Use |\n|---|---|\n| `maxPaperWidth` | In millimetres, for a printer |"
    sections["打印机"], sections["厨房"] = "打印机的密码是海狸。", "厨房的打印机旁边有咖啡。"
    (tmp_path / "office.md").write_text(
        "# Office\n" + "".join(f"## {name}\n{text}\n" for name, text in sections.items())
    )
    scrubjay("knowledge", "add", "office.md", "--server", here.id, env=here.bot.env)

    def titles(question):
        return re.findall(r'(?m)^".*Office > (.+)", at ', here.prompt(question))[::-1]

    found = titles("How wide a sheet does the printer take?")
    assert found[0] == "Options" and len(found) <= 6
    assert "打印机" in titles("打印机的密码是什么\N{FULLWIDTH QUESTION MARK}")


@pytest.mark.parametrize(
    "fault", [(500, None), (None, None), (200, "<html>"), (200, {"data": [{"embedding": [None]}]})]
)
def test_when_the_model_fails_words_still_work(guild, embeddings, fault):
    guild.log(guild.dev, "walnut", *FILLER)
    embeddings.fail("POST", *fault, times=None)
    assert guild.texts("walnut") == guild.texts("walnut") == ["walnut"]
    assert len(embeddings.calls) <= 2


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_that_the_server_refuses_holds_up_no_other(guild, embeddings, status):
    embeddings.refused, embeddings.refusal = "po", status
    guild.log(guild.dev, *FILLER, INSTALL, "poison", "語" * 1900)
    assert guild.use("search_history", query="setup")[0]["text"] == INSTALL


def test_only_what_may_be_read_is_sent_and_only_once(guild, embeddings, start):
    guild.log(guild.dev, *FILLER, *FILLER)
    guild.log(guild.chat.channel(private=True), "a private remark")
    guild.texts("setup")
    guild.bot = start(**embeddings.env)
    guild.texts("setup", channel="dev")
    assert [embeddings.texts.count(text) for text in (FILLER[5], "a private remark")] == [1, 0]


def test_what_a_turn_has_no_time_for_is_left_to_a_job(guild, monkeypatch):
    monkeypatch.setattr("scrubjay.memory.search.embeddings.BACKGROUND_SECONDS", 0)
    guild.log(guild.dev, INSTALL, *FILLER)
    assert INSTALL not in guild.prompt("Who said how to do the setup?")
    assert has_vector(guild.bot, INSTALL) and INSTALL in guild.prompt("Who said how to do the setup?")


def test_the_scheduled_run_makes_the_vectors_of_public_logs_that_have_changed(here, embeddings):
    here.log(here.chat.channel(private=True), "a private remark", *FILLER[50:])
    here.log(here.general, "hello")
    here.log(here.dev, INSTALL, *FILLER[:50])
    here.bot.run_schedule()
    assert has_vector(here.bot, INSTALL) and "a private remark" not in embeddings.texts

    later = [f"later {text}" for text in FILLER]
    here.log(here.dev, *later, age=DAY)
    here.bot.run_schedule()
    assert has_vector(here.bot, later[0]) and embeddings.texts.count(INSTALL) == 1


def test_documents_that_were_added_without_the_model_get_vectors_in_steps(
    guild, embeddings, scrubjay, tmp_path, monkeypatch
):
    (tmp_path / "manual.md").write_text("".join(f"# Part {n}\n{text}\n" for n, text in enumerate(FILLER)))
    without = {name: value for name, value in guild.bot.env.items() if name not in embeddings.env}
    scrubjay("knowledge", "add", "manual.md", "--server", guild.id, env=without)
    # Each call of the model outlasts a step.
    handle, steps, prepare = embeddings.handle, [], Library.prepare
    monkeypatch.setattr(vectors, "INDEX_SECONDS", 0.1)
    monkeypatch.setattr(embeddings, "handle", lambda call: time.sleep(0.1) or handle(call))
    monkeypatch.setattr(Library, "prepare", lambda *given: steps.append(prepare(*given)))
    guild.bot.run_schedule()
    assert steps[:3] == [False] * 3 and steps[-1]
    assert [sum(text in sent for sent in embeddings.texts) for text in FILLER[10:]] == [1] * 90


@pytest.mark.server
@pytest.mark.parametrize("is_offline", [False, True])
def test_serve_loads_the_model_at_its_start_or_does_without(on_discord, letta, env, tmp_path, is_offline):
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_", "HOME"))}
    hub |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")} if is_offline else {}
    port, log = free_port(), tmp_path / "serve.log"
    env = env | hub | {"SCRUBJAY_EMBED_MODEL": "local", "PORT": str(port)}
    with running([sys.executable, "-m", "scrubjay", "serve"], log, env=env, cwd=tmp_path) as process:
        said = "by words alone until" if is_offline else "Search by meaning is ready"
        wait_until(lambda: said in log.read_text() and "is at" in log.read_text(), 60, process=process)
        here = Server(on_discord, Bot(f"http://127.0.0.1:{port}", env), letta)
        here.log(here.dev, "walnut", *FILLER[:5])
        assert here.texts("walnut") == ["walnut"]


@pytest.mark.slow
def test_blocks_stay_few_and_within_the_limit_and_survive_damage(guild, monkeypatch, scrubjay):
    monkeypatch.setattr("scrubjay.memory.search.embeddings.MAX_SET_BYTES", 300 * 256)

    def search():
        return scrubjay("search", guild.chat.folder(guild.dev), "setup", env=guild.bot.env).stdout

    for day in range(15):
        guild.log(
            guild.dev,
            *(f"{text} day{day}" for text in FILLER[:40]),
            f"{INSTALL} {day}!",
            age=(20 - day) * DAY,
        )
        assert f"{INSTALL} {day}!" in search()
    paths = guild.bot.store.list(".state/vectors")
    assert len(paths) <= MAX_SMALL_BLOCKS + 1 and not has_vector(guild.bot, f"{INSTALL} 0!")
    for path in paths:
        guild.bot.store.write(path, b"damaged")
    assert f"{INSTALL} 14!" in search()


@pytest.mark.parametrize("how", ["purge", "retention"])
def test_erasing_lines_erases_their_vectors_and_no_others(guild, embeddings, scrubjay, monkeypatch, how):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    guild.log(guild.dev, "my puppy is ill", age=40 * DAY)
    guild.log(guild.dev, *FILLER, user=guild.ada, age=DAY)
    guild.texts("setup"), guild.texts("setup", channel="dev")
    assert has_vector(guild.bot, "my puppy is ill")
    if how == "purge":
        # With no model set up any more.
        env = {name: value for name, value in guild.bot.env.items() if "EMBED" not in name}
        scrubjay("purge", "--user", guild.bob, "--yes", env=env)
    else:
        guild.configure(retentionDays=30)
        guild.bot.run_schedule()
    assert not has_vector(guild.bot, "my puppy is ill") and has_vector(guild.bot, FILLER[0])


@pytest.mark.parametrize("how", ["delete", "edit", "purge"])
def test_erasing_a_memory_erases_its_vector(guild, scrubjay, monkeypatch, how):
    monkeypatch.setattr("scrubjay.privacy.leftovers.DRAFT_SECONDS", 0)
    write_memories(guild, f".state/people/discord/{guild.ada}.jsonl", ["my puppy is ill", *FILLER])
    guild.request("hello")
    assert has_vector(guild.bot, "my puppy is ill")
    words = {
        "delete": ["memory", "delete", "m0"],
        "edit": ["memory", "edit", "m0", "well"],
        "purge": ["purge", "--user", guild.ada, "--yes"],
    }
    scrubjay(*words[how], env=guild.bot.env)
    assert not has_vector(guild.bot, "my puppy is ill")
    assert has_vector(guild.bot, FILLER[0]) == (how != "purge")


def test_a_line_that_is_erased_while_it_is_embedded_leaves_no_vector(guild, embeddings):
    guild.log(guild.dev, *FILLER, "my puppy is ill")
    path, handle = f"{guild.chat.folder(guild.dev)}/log.jsonl", embeddings.handle
    without = guild.bot.store.read(path).data.rpartition(b'{"date"')[0]

    def erase_meanwhile(call):
        if "my puppy is ill" in call.body["input"]:
            guild.bot.store.write(path, without)
        return handle(call)

    embeddings.handle = erase_meanwhile
    guild.texts("setup")
    assert has_vector(guild.bot, FILLER[0]) and not has_vector(guild.bot, "my puppy is ill")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "gives vectors of 256 numbers"),
        ({"SCRUBJAY_EMBED_KEY": f"{KEY}x"}, "Check SCRUBJAY_EMBED_KEY."),
        ({"SCRUBJAY_EMBED_MODEL": "other"}, "SCRUBJAY_EMBED_MODEL."),
        ({"SCRUBJAY_EMBED_URL": "", "SCRUBJAY_EMBED_MODEL": "."}, "has tokenizer.json"),
    ],
)
def test_doctor_tries_the_model(env, embeddings, scrubjay, change, words):
    env = env | embeddings.env | {"SCRUBJAY_EMBED_URL": embeddings.url} | change
    printed = scrubjay("doctor", "--no-model", "--json", env=env, exits=1).stdout
    assert words in json.loads(printed)["checks"]["embeddings"]["detail"] and KEY not in printed


def test_a_model_that_is_slow_to_load_gets_one_request_that_waits_for_it(monkeypatch):
    has_given_up, waiting = threading.Event(), []

    class Cold(Embeddings):
        def handle(self, call):
            has_given_up.wait()
            return super().handle(call)

    monkeypatch.setattr(models, "QUERY_SECONDS", 0.05)
    monkeypatch.setattr(models, "in_thread", lambda work: waiting.append(in_thread(work)))
    with Cold() as server:
        model = embedder_for(*server.env.values())
        try:
            for _ in range(2):
                with pytest.raises(models.ModelError):
                    model.embed(["a dog"])
            [request] = waiting
            assert not request.done()
        finally:
            has_given_up.set()
        request.result()
        assert "." in server.texts
