"""The product under test, behind a real HTTP port, with its workspace open to inspection."""

import json
import os
import sys
import threading
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import flask
import requests
from werkzeug.serving import make_server

from scrubjay.app.handlers import STARTING, route
from scrubjay.app.runtime import Runtime
from scrubjay.core.clock import SYSTEM_CLOCK
from scrubjay.core.config import read_config
from tests.processes import free_port, listening, running, stop_serving, wait_until

ROOT = Path(__file__).parent.parent
KEY = "test-key-0123456789"
TIMERS = ("listen", "event", "learn", "exchanges")
"""Jobs that wait for their time. A bot with only these is idle."""


class Bot:
    def __init__(self, url, env):
        self.url = url
        self.env = env
        self.workspace = Path(env["SCRUBJAY_WORKSPACE"])

    @cached_property
    def store(self):
        return Runtime(read_config(self.env)).store

    def configure(self, **settings):
        self.store.write("settings.json", json.dumps({"listenMinutes": 0, **settings}).encode())

    def _queued(self):
        # A job that ends while we look may have queued another.
        while True:
            files = {path: self.store.read(path) for path in self.store.list(".state/queue")}
            if None not in files.values():
                return {path: json.loads(file.data) for path, file in files.items()}

    def jobs(self):
        return [json.loads(entry["job"]) for entry in self._queued().values()]

    def pass_time(self, seconds):
        """Move the clock on from one job's time to the next. It moves only while no job is running."""
        clock = self.runtime.clock
        end = clock.time() + seconds

        def next_due():
            due = min((entry["due"] for entry in self._queued().values()), default=float("inf"))
            return due > clock.time() and due

        while (due := wait_until(next_due)) <= end:
            clock.advance(max(0, due - clock.time()))
        clock.advance(max(0, end - clock.time()))

    def idle(self, seconds=90):
        """Wait until only timers are queued. While one other job is known to be there, only it is watched."""
        awaited = None

        def is_idle():
            nonlocal awaited
            if awaited and self.store.stat(awaited):
                return False
            jobs = {path: json.loads(entry["job"]) for path, entry in self._queued().items()}
            awaited = next((path for path, job in jobs.items() if job["kind"] not in TIMERS), None)
            return awaited is None

        wait_until(is_idle, seconds, every=0.01 + self.store.write_interval / 5)

    def lines(self, folder, name="log.jsonl"):
        file = self.store.read(f"{folder}/{name}")
        return [json.loads(line) for line in file.data.decode().splitlines()] if file else []

    def context(self, folder):
        return self.lines(folder, "context.jsonl")

    def files_holding(self, text):
        files = {path: self.store.read(path) for path in self.store.list("")}
        return [path for path, file in files.items() if file and text.encode() in file.data]

    def health(self):
        return requests.get(f"{self.url}/health", timeout=60)

    def post(self, path, key=KEY, **options):
        return requests.post(self.url + path, headers={"X-Scrubjay-Key": key}, timeout=120, **options)

    def run_schedule(self):
        response = self.post("/scheduled")
        self.idle()
        return response


@contextmanager
def bot_in_process(env, clock=SYSTEM_CLOCK):
    """The `app` target's routes on a thread, which starts far sooner than a process."""
    runtime = Runtime(read_config(env), clock)
    # With no route to compile, since compiling on several threads at once trips Python 3.11.
    app = flask.Flask(__name__, static_folder=None)
    app.before_request(lambda: route(runtime, flask.request))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    bot = Bot(f"http://127.0.0.1:{server.port}", env)
    bot.runtime = runtime
    try:
        yield bot
    finally:
        stop_serving(server)
        if not runtime.config.queue:
            runtime.queue.close(wait_seconds=2)


@contextmanager
def served_bot(env, folder):
    """`scrubjay serve`, which without Letta's variables runs the embedded server."""
    port, folder = free_port(), Path(folder)
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    env = {"SCRUBJAY_WORKSPACE": str(folder / "workspace"), "PORT": str(port)} | env
    command = [sys.executable, "-m", "scrubjay", "serve"]
    with running(command, folder / f"serve-{port}.log", env=inherited | env, cwd=folder) as process:
        wait_until(lambda: listening(port), seconds=180, process=process)
        bot = Bot(f"http://127.0.0.1:{port}", env)
        bot.process = process
        # The port is open before the server behind it has started.
        wait_until(lambda: STARTING not in bot.health().text, seconds=180, process=process)
        bot.letta = json.loads((bot.workspace / ".state/letta/running.json").read_text())["env"]
        yield bot


@contextmanager
def bot_process(env, folder, target="app", source=ROOT / "main.py", wait=True):
    """`functions-framework --target TARGET`, as a user runs it."""
    port = free_port()
    command = [sys.executable, "-m", "functions_framework", "--target", target, "--source", source]
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    log = Path(folder) / f"{target}-{port}.log"
    with running(
        [*command, "--host", "127.0.0.1", "--port", port], log, env=inherited | env, cwd=folder
    ) as process:
        if wait:
            wait_until(lambda: listening(port), process=process)
        bot = Bot(f"http://127.0.0.1:{port}", env)
        bot.process, bot.port = process, port
        bot.log = lambda: [json.loads(line) for line in log.read_text().splitlines()]
        yield bot
