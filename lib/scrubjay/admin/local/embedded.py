"""The embedded Letta server: the `letta` package's App Server, with its state in the workspace."""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import json
import logging
import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from scrubjay.admin.local.demo_server import demo_model
from scrubjay.admin.local.model_choice import Model, choose_model, transcriber_of
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.installation import missing_extra
from scrubjay.core.json_text import decode_object, encode
from scrubjay.models.agent import ASSUMED_WINDOW, AgentError
from scrubjay.models.app_server.agent import NAME, create_agent, list_models
from scrubjay.models.app_server.connection import connected

_WAIT_SECONDS = 120
logger = logging.getLogger(__name__)

_START_SECONDS = 90
_STOP_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 30
_NOWHERE = "http://127.0.0.1:0"
_PRELOAD = Path(__file__).with_name("preload.mjs")
_PRIVATE = {
    "LETTA_CODE_TELEM": "0",
    "DO_NOT_TRACK": "1",
    "DISABLE_AUTOUPDATER": "1",
    "LETTA_SKIP_KEYCHAIN_CHECK": "1",
    "LETTA_LOCAL_BACKEND_EXPERIMENTAL": "1",
    # Left unset, these are Letta Cloud and the usual ports of local model servers.
    "LETTA_BASE_URL": _NOWHERE,
    "OLLAMA_BASE_URL": _NOWHERE,
    "LMSTUDIO_BASE_URL": _NOWHERE,
    "LLAMA_CPP_BASE_URL": _NOWHERE,
}
# Otherwise the server gives up on a model that reads its prompt for 60 s, whatever `stallSeconds` says.
_PATIENT = dict.fromkeys(
    ["LETTA_STREAM_STALL_RECONCILE_MS", "LETTA_CODE_LOCAL_PROVIDER_TIMEOUT_MS"], "3600000"
)


@dataclass(frozen=True)
class EmbeddedLetta:
    env: dict[str, str] = field(repr=False)
    """LETTA_BASE_URL, LETTA_API_KEY and LETTA_AGENT_ID, and those of the provider's transcriber."""
    model: str
    """One line that describes the model in use."""
    provider: str = ""


@contextmanager
def embedded_letta(
    environ: Mapping[str, str], workspace: Path, *, join: bool = True
) -> Iterator[EmbeddedLetta]:
    """Run the embedded server until the block ends.

    Only one server may use a workspace. If another process runs it, this one joins that server,
    with its model and for as long as that process lives, or with `join` false raises ConfigError.
    """
    require_installed()
    home = workspace.expanduser().absolute() / ".state" / "letta"
    with ExitStack() as stack:
        lock = stack.enter_context(_lock_file(home))
        if running := _lock_or_find_running(lock):
            if not join:
                raise ConfigError(
                    "Another scrubjay process is using this workspace. "
                    "Stop it, or set SCRUBJAY_WORKSPACE to another folder."
                )
            yield _with_transcriber(running, environ)
            return
        lock.truncate(0)
        model = choose_model(environ) or stack.enter_context(demo_model())
        token = secrets.token_urlsafe(32)
        # The server shares the lock, so no second one starts while it outlives a killed parent.
        url = stack.enter_context(app_server(home, token, model.server_settings, holding=[lock.fileno()]))
        env = {"LETTA_BASE_URL": url, "LETTA_API_KEY": token, "LETTA_AGENT_ID": _agent(url, token, model)}
        letta = EmbeddedLetta(env, model.description, model.handle.partition("/")[0])
        stack.callback(lock.truncate, 0)
        lock.write(json.dumps(asdict(letta)).encode())
        yield _with_transcriber(letta, environ)


def check_running(workspace: Path) -> str:
    """Check that another process runs the server, for a command that does not start it."""
    with suppress(OSError, ValueError, AgentError):
        running = _running_at(workspace.expanduser() / ".state/letta/running.json")
        return f"The embedded Letta server is running, with {running.model}."
    raise ConfigError("The embedded Letta server is not running, so the bot is not. Start `scrubjay serve`.")


def _running_at(lock: Path) -> EmbeddedLetta:
    running = EmbeddedLetta(**json.loads(lock.read_bytes()))
    with connected(running.env["LETTA_BASE_URL"], running.env["LETTA_API_KEY"]):
        return running


def _with_transcriber(letta: EmbeddedLetta, environ: Mapping[str, str]) -> EmbeddedLetta:
    """Add the provider's transcriber. Each process does so itself, to keep the key out of the workspace."""
    return replace(letta, env=letta.env | transcriber_of(letta.provider, environ))


def connect_model(url: str, token: str, model_url: str, key: str = "") -> None:
    """Tell the App Server where the models with the handle openai-compatible/NAME are."""
    fields = {"baseUrl": model_url, "apiKey": key or "not-needed"}
    with connected(url, token) as connection:
        connection.ask("connect_provider", target="local", provider_id="openai-compatible", fields=fields)


def _agent(url: str, token: str, model: Model) -> str:
    if model.url:
        connect_model(url, token, model.url, model.key)
    if model.served:
        # Until it has listed a local server's models, turns that start together get "Unknown model".
        list_models(url, token)
    with connected(url, token) as connection:
        agents = connection.ask("agent_list", query={"name": NAME})["agents"]
        agent_id = str(agents[0]["id"]) if agents else create_agent(url, token, model.handle)
        update = partial(connection.ask, "agent_update", agent_id=agent_id)
        if agents and agents[0]["model"] != model.handle:
            update(body={"model": model.handle})
        if model.served:
            # A call of its own, because a change of model resets these.
            window, sampling = model.served.window or ASSUMED_WINDOW, model.served.sampling or {}
            update(body={"model_settings": {"context_window_limit": window, "sampling_params": sampling}})
    return agent_id


def _lock_file(home: Path) -> IO[bytes]:
    """Whoever locks this file runs the server, and writes in it how to reach that."""
    try:
        home.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(home / "running.json", "a+b", 0, opener=lambda path, flags: os.open(path, flags, 0o600))
    except OSError as error:
        raise ConfigError(
            f"The workspace cannot be used ({error.strerror}). Point SCRUBJAY_WORKSPACE at a writable folder."
        ) from error


def _lock_or_find_running(lock: IO[bytes]) -> EmbeddedLetta | None:
    """Return the running server, or None once the lock is ours. Waits for one that starts or stops."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None
        with suppress(ValueError, AgentError):
            return _running_at(Path(lock.name))
        time.sleep(0.1)
    raise ConfigError("Another scrubjay process holds this workspace and does not answer. Stop it.")


def require_installed() -> None:
    if importlib.util.find_spec("letta_code") is None:
        raise ConfigError(
            f"{missing_extra('local')} Or set LETTA_BASE_URL and LETTA_AGENT_ID to use a server of your own."
        )
    if shutil.which("git") is None:
        raise ConfigError("The embedded Letta server keeps its agent's files in git. Install git.")


@contextmanager
def app_server(
    home: Path, token: str, settings: Mapping[str, str], *, port: int = 0, holding: Sequence[int] = ()
) -> Iterator[str]:
    """Yields the server's address. The server keeps the descriptors in `holding` open while it lives."""
    server = _Server(home, token, settings, holding)
    try:
        port = server.start(port)
        threading.Thread(target=server.keep_running, args=[port], name="letta", daemon=True).start()
        yield f"ws://127.0.0.1:{port}"
    finally:
        server.stop()


class _Server:
    def __init__(self, home: Path, token: str, settings: Mapping[str, str], holding: Sequence[int]) -> None:
        self._home = home
        self._log = home / "server.log"
        self._holding = holding
        # Nothing else is inherited, so the bot's tokens never reach a process that has a shell tool.
        self._env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "GIT_CEILING_DIRECTORIES": str(home.parent),
            "NODE_COMPILE_CACHE": str(home / "compiled"),
            "NODE_OPTIONS": f"--import={_PRELOAD.as_uri()}",
            **_PRIVATE,
            **_PATIENT,
            **settings,
        }
        # Isolated, and told where the package is, since the private HOME hides a `pip install --user`.
        launch = "import sys; sys.path.append(sys.argv.pop(1)); import letta_code; letta_code.main()"
        self._command = [
            *(sys.executable, "-I", "-S", "-c", launch, _site_of_letta(), "--backend", "local", "server"),
            *(
                "--ws-auth",
                "capability-token",
                "--ws-token-sha256",
                hashlib.sha256(token.encode()).hexdigest(),
            ),
        ]
        self._process: subprocess.Popen[bytes] | None = None
        self._changing = threading.Lock()
        self._stopped = threading.Event()

    def start(self, port: int) -> int:
        """Returns the port, which the system picks when it is given as 0."""
        with self._changing:
            if self._stopped.is_set():
                return port
            self._end_process()
            _write_settings(self._home)
            _remove_emptied_conversations(self._home)
            if self._log.exists():
                self._log.replace(self._log.with_name("previous.log"))
            with self._log.open("wb") as output:
                self._process = process = subprocess.Popen(
                    [*self._command, "--listen", f"ws://127.0.0.1:{port}"],
                    env=self._env,
                    cwd=self._home / "empty",
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    pass_fds=self._holding,
                    # Ctrl-C goes to the bot alone, which can then finish before it stops the server.
                    start_new_session=True,
                )
        deadline = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if found := re.search(rb"^Listening on ws://\S+:(\d+)\n", self._log.read_bytes(), re.MULTILINE):
                return int(found[1])
            time.sleep(0.02)
        process.kill()
        raise ConfigError(f"The embedded Letta server did not start. The reason is in {self._log}.")

    def keep_running(self, port: int) -> None:
        """Restart the server whenever it ends: at once, or after a growing pause if it keeps ending."""
        pause = 0.0
        while self._process:
            since = time.monotonic()
            status = self._process.wait()
            if time.monotonic() - since >= _LONGEST_PAUSE_SECONDS:
                pause = 0
            if self._stopped.wait(pause):
                return
            pause = min(pause * 2 or 0.5, _LONGEST_PAUSE_SECONDS)
            logger.warning("The embedded Letta server ended with status %d, and is started again.", status)
            try:
                self.start(port)
            except (ConfigError, OSError) as error:
                if not self._stopped.is_set():
                    logger.error("%s", error)

    def stop(self) -> None:
        self._stopped.set()
        with self._changing:
            self._end_process()

    def _end_process(self) -> None:
        if self._process:
            with self._process as process:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
                process.kill()


def _site_of_letta() -> str:
    require_installed()
    return str(importlib.metadata.distribution("letta").locate_file(""))


def _write_settings(home: Path) -> None:
    """Keep the server from telling the model of its shell and working folder. A damaged file is replaced."""
    (home / "empty").mkdir(parents=True, exist_ok=True)
    file = home / ".letta" / "settings.json"
    file.parent.mkdir(exist_ok=True)
    settings = {}
    with suppress(FileNotFoundError, Malformed):
        settings = decode_object(file.read_bytes())
    if settings.get("sessionContextEnabled") is not False:
        file.write_bytes(encode(settings | {"sessionContextEnabled": False}))


def _remove_emptied_conversations(home: Path) -> None:
    """Delete the folders of finished conversations. A running server has no command for that."""
    for record in home.glob(".letta/lc-local-backend/conversations/*/conversation.json"):
        with suppress(OSError, Malformed):
            if decode_object(record.read_bytes()).get("archived"):
                shutil.rmtree(record.parent)
