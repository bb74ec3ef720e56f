"""Each command, chat command, tool and console page once, beside a small and a large workspace.

The words after its name choose some of `small`, `large`, `folder` and `bucket`, and of the parts `console`,
`tools`, `chat`, `mcp` and `commands`. Each run draws new words, people and messages, and works on a copy.
"""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import product

import psutil
from mcp import Client, StdioServerParameters

from benchmarks.generated import Chatter
from benchmarks.rig import LATENCY_SECONDS, rig, server_of
from benchmarks.rounds import chosen
from benchmarks.workspaces import SIZES, Server, kept_folder, write_workspace
from scrubjay.admin.cli.main import COMMANDS
from scrubjay.platforms.webhook import message_job
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.queues.failed import set_aside
from scrubjay.text.control import UNKNOWN
from scrubjay.tools.runner import FINDERS, TOOLS
from tests.chats import DiscordChat
from tests.importing.exports import as_zip, exported
from tests.letta_peer.agent import call, script
from tests.review.console import console_on
from tests.standins.cloud_storage import PREFIX
from tests.standins.site import Site

NO_WORKSPACE = {"setup", "relay"}
SERVERS = {"serve", "console", "mcp"}
"""The other parts time what these serve."""


class Run:
    """One size of workspace in one kind of store."""

    def __init__(self, bench, size, store):
        self.bench, self.kept, self.dice, self.chatter = bench, kept_folder(size), random.Random(), Chatter()
        self.server, self.site = bench.enter(Server(SIZES[size])), bench.enter(Site())
        self.chat, self.guild, self.room = (
            DiscordChat(self.server),
            self.server.guild_id,
            self.server.rooms[0],
        )
        self.admin, self.helper, self.user = self.dice.sample(self.server.people, 3)
        self.folder, self.storage = self.chat.folder(self.room), None
        bench.env |= self.server.env
        if not (self.kept / "ready").exists():
            self._prepare(SIZES[size])
        self.server.show(self.kept / "workspace")
        if store == "bucket":
            self._start_on_bucket()
        else:
            self.bot = self.worker = bench.bot()
            shutil.copytree(self.kept / "workspace", self.bot.workspace, dirs_exist_ok=True)
        self.configure()
        # A copied file has a new version, so the documents are screened and the index checked once more.
        self.scrubjay("migrate")
        # The kept workspace may be from a commit that cut documents differently.
        self.scrubjay("knowledge", "sync")
        self.scrubjay("search", self.guild, self.words())
        self.ask("hello")

    def _prepare(self, size):
        self.bot = self.bench.bot()
        self.configure()
        self.ask("hello")
        write_workspace(self.kept, size, self.server, self.bot.context(self.folder))
        there = {"SCRUBJAY_WORKSPACE": str(self.kept / "workspace")}
        self.scrubjay("knowledge", "add", self.kept / "documents", "--server", self.guild, **there)
        for searched in self.guild, self.folder:
            self.scrubjay("search", searched, self.words(), **there)
        (self.kept / "ready").touch()

    def _start_on_bucket(self):
        self.bot, self.storage, _ = self.bench.cloud_bot()
        self.worker, files = self.bot.worker, FolderStore(self.kept / "workspace")
        for path in files.list(""):
            self.storage.write(path, files.read(path).data)
            self.storage.objects[PREFIX + path].updated = files.stat(path).modified
        self.storage.latency = LATENCY_SECONDS

    def configure(self, **changes):
        people = {"admins": [self.admin], "helpers": [self.helper], "turnsPerUserPerHour": 1000}
        usual = {"learning": False, "dailyTokenBudget": 10**12, "fetchHosts": [self.site.host]}
        self.bot.configure(**people | usual | changes)

    def words(self):
        return " ".join(self.dice.choice(self.chatter.words[:most]) for most in (30, 1000, 30_000))

    def ask(self, text, *steps, user=None):
        return self.chat.ask(self.bot, self.room, user or self.user, text + (script(*steps) if steps else ""))

    def scrubjay(self, *words, stdin="", exits=(0,), **env):
        command = [sys.executable, "-m", "scrubjay", *map(str, words)]
        options = {"env": self.bot.env | env, "cwd": self.bench.folder, "input": stdin, "text": True}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode in exits, f"{words}: {done.stdout[-1000:]}{done.stderr[-3000:]}"
        return done.stdout

    @contextmanager
    def timed(self, name, process=None):
        """Print the wall time, the processor time of `process` or of a command, and the bucket's calls."""

        def used():
            cpu = process.cpu_times()[:2] if process else os.times()[2:4]
            return time.monotonic(), sum(cpu), self.storage.downloaded_bytes if self.storage else 0

        if self.storage:
            self.storage.calls.clear()
        before = used()
        yield
        wall, cpu, read = (after - earlier for after, earlier in zip(used(), before, strict=True))
        calls = f"  {len(self.storage.calls):6,} calls  {read / 2**20:7.1f} MiB" if self.storage else ""
        print(f"{name:40} {wall:7.2f} s  CPU {cpu:6.2f} s{calls}", flush=True)

    def in_chat(self, name, act, *arguments, **options):
        """Time something that a person does, until the worker has nothing left to do for it."""
        with self.timed(name, server_of(self.worker.process)):
            result = act(*arguments, **options)
            self.bot.idle()
        return result


def console(run):
    """The requests of each view, the first time that it is opened, with what is private hidden."""
    with console_on(run.bench.folder, run.bot.env) as page:
        process = psutil.Process(page.process.pid)

        def get(path, label="", **query):
            with run.timed(f"console {path} {label}", process):
                return page.get(path, **query)

        get("turns")
        get("choices")
        get("turns", "of a channel", channel=run.chat.folder(run.dice.choice(run.server.rooms)))
        get("turns", "that failed", failed="true")
        turn = (get("turns", "of a person", person=run.helper)["turns"] or page.get("turns")["turns"])[-1]
        get("trace", **{key: turn[key] for key in ("folder", "ts", "ending")})
        file = run.dice.choice(get("people")["files"])["file"]
        get("sources", file=file, id=get("memories", "of a person", file=file)["memories"][-1]["id"])
        get("memories", "of a server", file=get("books")["files"][0]["file"], text=run.words().split()[0])
        for path in "claims", "documents", "reminders", "approvals", "jobs", "gaps", "use", "health":
            get(path)


def tools(run):
    """A turn in which the model calls one tool, and then answers."""
    used = set()

    def use(name, /, user=None, **arguments):
        used.add(name)
        run.in_chat(
            f"tool {name}", run.ask, run.words(), call(name, **arguments), {"say": "Done."}, user=user
        )
        path = f"{run.folder}/context.jsonl"
        size = run.bot.store.stat(path).size
        lines = run.bot.store.read_range(path, max(0, size - 2**20), size).splitlines()[1:]
        result = next(line for line in map(json.loads, reversed(lines)) if line["type"] == "tool_result")
        assert result["ok"] and "approv" not in result["content"], result
        return result["content"]

    def id_in(result):
        return next(value for key, value in json.loads(result).items() if key.lower().endswith("id"))

    run.in_chat("a turn with no tool", run.ask, f"What do you know about {run.words()}?")
    use("update_user_memory", content=f"I keep {run.words()}")
    note = id_in(use("create_memory", content=run.words()))
    use("update_memory", memory_id=note, content=run.words())
    use("find_memories", query=run.words())
    use("delete_memory", memory_id=note)
    use("search_history", query=run.words())
    use("read_history", since=time.strftime("%F", time.gmtime(time.time() - run.dice.randrange(365) * 86400)))
    use("list_channels")
    use("search_knowledge", query=run.words())
    event = id_in(use("schedule_event", text=run.words(), at="2099-01-01T00:00:00Z"))
    use("list_events")
    use("cancel_event", event_id=event)
    use("send_file", name="notes.txt", content=run.chatter.text(500))
    use("edit_workspace_memory", content=run.words(), user=run.admin)
    use("fetch_url", url=run.site.page("/page", f"<p>{run.chatter.text(2000)}</p>"), user=run.admin)
    _name_untimed(TOOLS.keys() - used - {tool.name for tool in FINDERS})


def chat(run):
    discord, where = run.chat, (run.bot, run.room, run.user)

    def give(words, **options):
        return run.in_chat(f"/{words} {' '.join(options)}", discord.command, *where, words, **options)[-1]

    def press(message, label, name="", user=run.user):
        return run.in_chat(f"button {name or label}", discord.press, run.bot, message, user, label)[-1]

    def choose(entry, message):
        click = run.server.ask_about(message, run.helper if entry.startswith("Mark") else run.user, entry)
        run.in_chat(f"menu {entry}", run.server.deliver, f"{run.bot.url}/discord", click)
        return run.server.answer(click)[-1]

    run.ask("Remember this", call("update_user_memory", content=f"I like {run.words()}"), {"say": "Done."})
    for words in "help", "stop", "memory show", *["memory private", "memory pause"] * 2:
        give(words)
    give("catchup", period="7 days")
    give("catchup", period="7 days", everywhere=True)
    run.configure(helpChannels=[run.room])
    answer = run.ask(f"How do I fix {run.words()}?", {"say": "Restart it."}).answer()[0]
    choose("Why did it say that?", answer)
    press(answer, "Helpful", user=run.helper)
    press(press(answer, "Wrong"), "Ask a person")
    asked = discord.say(run.room, run.user, f"Why does {run.words()} fail?")
    reply = discord.say(run.room, run.helper, f"Try {run.words()}.", reply_to=asked)
    press(choose("Mark as the answer", reply), "Undo", user=run.helper)
    run.configure()
    run.in_chat("a turn that does not know", run.ask, f"Where is {run.words()}?", {"say": UNKNOWN})
    give("new")
    press(give("memory forget"), "Confirm", "Confirm, to forget")


def commands(run):
    used, server, folder = set(), ("--server", run.guild), run.bench.folder

    def give(name, *words, **options):
        used.add(name.replace(",", " ").split()[0])
        with run.timed(f"scrubjay {name}"):
            return run.scrubjay(*name.partition(",")[0].split(), *words, **options)

    for name in (
        "--help",
        "register",
        "settings show",
        "settings check",
        "usage",
        "usage --days 365",
        "migrate",
    ):
        give(name)
    give("settings set", "showTools", "true")
    give("doctor --no-model", exits=(0, 1))
    set_aside(run.bot.store, message_job("discord", "1", "2", {}), "It failed.")
    give("jobs")
    give("jobs discard --all")
    give("chat", f"What is {run.words()}?", *server)
    give("search, in a channel", run.folder, run.words())
    give("search, in a server", run.guild, run.words())
    context = (run.kept / "workspace" / run.folder / "context.jsonl").read_bytes().splitlines()
    give("why", run.chat.link(run.room, json.loads(run.dice.choice(context))["turn"]))
    give("memory list, of a person", "--user", run.helper)
    give("memory list, of a server", *server)
    give("memory add", *server, run.words())
    note = f"m{run.dice.randrange(10)}"
    give("memory edit", note, run.words())
    give("memory delete", note)
    (page := folder / "page.md").write_text(f"# {run.words()}\n\n{run.chatter.text(1000)}")
    give("knowledge add", page, *server)
    give("knowledge list")
    give("knowledge sync")
    give("knowledge remove", page, *server)
    (cases := folder / "cases.json").write_text(json.dumps([{"question": run.words()} for _ in range(10)]))
    give("eval --no-model", cases, *server)
    give("gaps", *server)
    for _ in range(100):
        run.chat.say(run.room, run.dice.choice(run.server.people), run.chatter.text(15))
    give("backfill")
    files = {path: each for path, each in exported(run.chat).items() if run.room in path}
    give("import", as_zip(folder / "export.zip", files))
    run.configure(learning=True, learnFrom=[run.server.rooms[1]])
    give("learn --since 2d --yes")
    give("export", "--user", run.helper, folder / "person.zip")
    give("purge --dry-run", "--user", run.helper)
    give("purge --yes, a person", "--user", run.helper)
    give("purge --yes, a channel", "--channel", run.chat.folder(run.server.rooms[-1]))
    _name_untimed(COMMANDS.keys() - used - NO_WORKSPACE - SERVERS)


def mcp(run):
    """`scrubjay mcp` over its standard streams: the first call of each of its tools."""

    async def session():
        words = ["-m", "scrubjay", "mcp", "--server", run.guild]
        server = StdioServerParameters(
            command=sys.executable, args=words, env=run.bot.env, cwd=run.bench.folder
        )
        before = set(psutil.Process().children())
        async with Client(server) as client:
            [process] = set(psutil.Process().children()) - before
            for tool in (await client.list_tools()).tools:
                with run.timed(f"mcp {tool.name}", process):
                    result = await client.call_tool(tool.name, {"query": run.words()})
                assert not result.is_error, result

    asyncio.run(session())


def _name_untimed(names):
    if names:
        print(f"Not timed: {', '.join(sorted(names))}")


def main():
    parts = {part.__name__: part for part in (console, tools, chat, mcp, commands)}
    sizes, stores, names = chosen(SIZES, ("folder", "bucket"), parts)
    for size, store in product(sizes, stores):
        print(f"\nA {size} workspace in a {store}", flush=True)
        with rig() as bench:
            run = Run(bench, size, store)
            for name in names:
                parts[name](run)


if __name__ == "__main__":
    main()
