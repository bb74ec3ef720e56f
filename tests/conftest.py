import gc
import os
import signal
import time
from contextlib import ExitStack

import pytest

from scrubjay.app.health import RECEIPTS
from scrubjay.app.runtime import Runtime
from scrubjay.privacy.leftovers import DRAFT_FILES
from scrubjay.storage.bucket import BucketStore
from scrubjay.storage.collection import Collection
from scrubjay.storage.folder import FolderStore
from tests.bot import KEY, Bot, bot_in_process, bot_process
from tests.chats import DiscordChat, SlackChat
from tests.claims import is_claimed
from tests.clock import MovableClock
from tests.extensions.servers import mcp_env
from tests.letta_peer.agent import RestAgentUnderTest
from tests.letta_peer.app_server import AppServerUnderTest, app_server_peer
from tests.letta_peer.peer import letta_peer
from tests.scripted.agent import ScriptedAgent, ScriptedAgentUnderTest
from tests.standins.cloud_storage import CloudStorage
from tests.standins.discord import Discord
from tests.standins.discord_gateway import Gateway
from tests.standins.slack import Slack
from tests.tiers import needs_server

MEMORY_FOLDER = "/dev/shm"
SHORT_WRITE_INTERVAL = 0.05


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every command that the tests start.
    if not hasattr(config, "workerinput"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # No test outlives a power cut, and a disk costs a quarter of a typical test's CPU time.
    os.fsync = lambda descriptor: None
    if has_room_for_tests(MEMORY_FOLDER):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY_FOLDER)
    # Otherwise `requests` searches the whole environment for a proxy, twice in each call.
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))


def has_room_for_tests(folder):
    """A container's is often small, or may hold no programs."""
    if not os.access(folder, os.W_OK):
        return False
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize > 4 * 2**30 and not disk.f_flag & os.ST_NOEXEC


def pytest_collection_finish():
    # Imported modules live for the whole run, and every full collection of garbage would walk them again.
    gc.freeze()


@pytest.fixture(scope="session")
def peer():
    with letta_peer() as addresses:
        yield addresses


@pytest.fixture
def letta(request):
    """A fresh agent: on real Letta in a test that is marked `server`, and otherwise the scripted one."""
    if needs_server(request.node):
        return RestAgentUnderTest(request.getfixturevalue("peer"))
    return request.getfixturevalue("scripted_letta")


@pytest.fixture
def scripted_letta(monkeypatch):
    """Every Runtime of this process reaches it, given its `env`."""
    letta, build_real = ScriptedAgentUnderTest(), Runtime._build_agent

    def build(runtime):
        config = runtime.config
        if config.letta_base_url == letta.env["LETTA_BASE_URL"] and config.letta_agent_id:
            return ScriptedAgent(config.letta_base_url, config.letta_api_key, config.letta_agent_id, letta)
        return build_real(runtime)

    monkeypatch.setattr(Runtime, "_build_agent", build)
    return letta


@pytest.fixture
def clock(request, monkeypatch):
    """Shared by the bots of this process and the platforms' stand-ins. A real server needs real pauses."""
    expired = Collection.expired

    def expired_unless_in_use(collection, store, now):
        """Files bear the system's time, so to a clock that is hours ahead a write under way looks stale."""
        return expired(collection, store, time.time() if collection in (DRAFT_FILES, RECEIPTS) else now)

    monkeypatch.setattr(Collection, "expired", expired_unless_in_use)
    return MovableClock(skips_pauses=not needs_server(request.node))


@pytest.fixture(scope="session")
def app_server():
    with app_server_peer() as peer:
        yield peer


@pytest.fixture
def bucket(monkeypatch):
    with CloudStorage() as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service
    assert service.violations == []


@pytest.fixture
def quick_bucket(bucket, monkeypatch):
    """The stand-in and this process's stores allow a write to a file far more often than once a second."""
    bucket.write_interval = SHORT_WRITE_INTERVAL
    monkeypatch.setitem(BucketStore.__init__.__kwdefaults__, "write_interval", SHORT_WRITE_INTERVAL)
    return bucket


@pytest.fixture
def discord(clock):
    with Discord() as service:
        service.clock = clock
        yield service
    assert service.violations == []


@pytest.fixture
def gateway(discord):
    with Gateway(discord) as service:
        yield service


@pytest.fixture
def slack(clock):
    with Slack() as service:
        service.clock = clock
        yield service
    assert service.violations == []


@pytest.fixture
def on_discord(discord):
    return DiscordChat(discord)


@pytest.fixture
def on_slack(slack):
    return SlackChat(slack)


@pytest.fixture
def chat(request):
    """Runs a test on both platforms. Its cases are made in tiers.py."""
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
def env(letta, discord, slack, tmp_path, monkeypatch):
    # On a machine that runs many tests at once, even a small lookup can miss a turn's deadline.
    monkeypatch.setattr("scrubjay.turn.sources.WAIT_SECONDS", 30)
    env = {**letta.env, **discord.env, **slack.env}
    env |= {
        "SCRUBJAY_WORKSPACE": str(tmp_path / "workspace"),
        "SCRUBJAY_KEY": KEY,
        "SCRUBJAY_LEASE_SECONDS": "12",
    }
    # A developer's own mcp.json must not reach the tests.
    env |= mcp_env(tmp_path)
    Bot(None, env).configure()
    yield env
    # Whatever any test has made the product store, a purge must know of it.
    stored = FolderStore(env["SCRUBJAY_WORKSPACE"]).list("")
    assert [path for path in stored if not is_claimed(path)] == []


@pytest.fixture
def start(env, clock):
    """Starts a bot on a thread, with these changes to its environment."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(bot_in_process(env | changes, clock))


@pytest.fixture
def spawn(env, tmp_path):
    """Starts a function target in a process of its own."""
    with ExitStack() as stack:
        yield lambda target="app", **changes: stack.enter_context(
            bot_process(env | changes, tmp_path, target)
        )


@pytest.fixture
def bot(start):
    return start()


@pytest.fixture
def install(request, env, clock):
    """A bot and its agent, on each back end and each store. Its cases are made in tiers.py."""
    letta = request.getfixturevalue("letta")
    if request.param == "app-server-bucket":
        letta = AppServerUnderTest(request.getfixturevalue("app_server"))
        env = env | letta.env | request.getfixturevalue("quick_bucket").env
    with bot_in_process(env, clock) as bot:
        bot.configure()
        yield bot, letta
