"""Connections that the bot opens to a platform itself: `scrubjay serve --connect` and `scrubjay relay`."""

import logging
import queue
import re
import threading
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import NoReturn

import click

from scrubjay.admin.cli.environment import open_runtime, read_environment
from scrubjay.app.handlers import require_deliverable
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import Config, read_variable
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.installation import missing_extra
from scrubjay.platforms.discord.forwarder import Forwarder
from scrubjay.platforms.platform import Maintenance, PlatformError, Unavailable
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.platforms.webhook import PlatformSpec, Receiver, reconnected_job
from scrubjay.rules.settings import load_settings
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import StoreError

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
TOKEN_CHECK_SECONDS = 30
PATIENCE_SECONDS = 5
"""How long a connection waits for the rest of `serve` to start."""


def connectable(config: Config) -> list[PlatformSpec]:
    """Return the platforms to connect to. Raises ConfigError for what is missing."""
    if config.slack_bot_token and not (config.slack_app_token or config.slack_signing_secret):
        raise ConfigError("Slack's Socket Mode needs SLACK_APP_TOKEN. Run `scrubjay setup --connect`.")
    if config.discord_token and not find_spec("discord"):
        raise ConfigError(f"Discord's gateway cannot be opened. {missing_extra('relay')}")
    if not (
        specs := [spec for spec in PLATFORMS.values() if spec.token(config) and spec.socket_token(config)]
    ):
        raise ConfigError(
            "There is nothing to connect to, as no Discord or Slack token is set. "
            "Give one to `scrubjay setup`, or run without --connect and SCRUBJAY_CONNECT."
        )
    return specs


class Connector:
    """Keeps each platform connected. Until `started` is set, it only queues what it hears."""

    def __init__(self, runtime: Runtime, specs: list[PlatformSpec], started: threading.Event) -> None:
        self._runtime, self._specs, self._started = runtime, specs, started
        self._refusals: queue.Queue[tuple[str, str]] = queue.Queue()
        self._faults: dict[str, str] = {}
        for spec in specs:
            threading.Thread(target=self._keep_up, args=(spec,), name=spec.name, daemon=True).start()

    def wait_until_all_refuse(self) -> NoReturn:
        """Block until every platform has refused the bot, and raise. With no platform, block for ever."""
        self._save_faults()
        refused: dict[str, str] = {}
        while not self._specs or len(refused) < len(self._specs):
            try:
                name, cause = self._refusals.get(timeout=TOKEN_CHECK_SECONDS)
                refused[name] = cause
            except queue.Empty:
                for spec in self._specs:
                    if spec.name not in refused:
                        self._check_token(spec.name)
        raise ConfigError(" ".join(refused.values()))

    def _keep_up(self, spec: PlatformSpec) -> None:
        # A start that fails at once, and is repeated, must not use up the day's gateway sessions.
        self._started.wait(PATIENCE_SECONDS)
        receiver = Receiver(
            self._queue,
            partial(self._connected, spec.name),
            lambda: load_settings(self._runtime.store).profile.status,
        )
        while True:
            cause = f"The connection to {spec.name.title()} failed."
            try:
                spec.part("connection", "run")(self._runtime.config, receiver)
            except Unavailable as error:
                logger.warning("%s Trying again in %d s.", error, RETRY_SECONDS)
            except ScrubjayError as error:
                return self._give_up(spec.name, error)
            except Exception:
                logger.exception("%s Trying again in %d s.", cause, RETRY_SECONDS)
            self._note(spec.name, f"{cause} It is being tried again.")
            time.sleep(RETRY_SECONDS)

    def _check_token(self, name: str) -> None:
        """Give up on a platform whose token is revoked, since its socket can outlive the token."""
        try:
            if isinstance(platform := self._runtime.platforms[name], Maintenance):
                platform.check_token()
        except Unavailable:
            pass
        except PlatformError as error:
            self._give_up(name, error)

    def _give_up(self, name: str, error: ScrubjayError) -> None:
        logger.error("%s", error)
        self._note(name, f"{error} Then restart the bot.")
        self._refusals.put((name, str(error)))

    def _queue(self, job: Job | None) -> None:
        if job:
            require_deliverable(job)
            self._runtime.queue.put(job)

    def _connected(self, name: str) -> None:
        logger.info("Connected to %s.", name.title())
        self._note(name, "")
        threading.Thread(target=self._catch_up, args=(name,), name="catch up", daemon=True).start()

    def _catch_up(self, name: str) -> None:
        """Start a scheduled run, whose backfill reads what was said while the connection was down."""
        from scrubjay.app.jobs.schedule import start_run

        self._started.wait()
        self._queue(reconnected_job(name))
        start_run(self._runtime.services)

    def _note(self, name: str, fault: str) -> None:
        self._faults[name] = fault
        if self._started.is_set():
            self._save_faults()

    def _save_faults(self) -> None:
        """Store the faults for /health and the console, in place of those of an earlier run."""
        from scrubjay.app.health import CONNECTIONS, Connections

        def replace(saved: Connections) -> None:
            saved.faults = {name: fault for name, fault in self._faults.copy().items() if fault}

        try:
            CONNECTIONS.at(self._runtime.store).update(replace)
        except StoreError as error:
            logger.warning("The connections' state was not saved for the health check. %s", error)


@click.command()
@click.argument("url", required=False)
@click.option(
    "--message-content/--no-message-content",
    default=True,
    help="Ask for the Message Content intent. Without it, only mentions and DMs have text.",
)
def relay(url: str | None, message_content: bool) -> None:
    """Forward Discord's messages to the bot as they are sent, and show its status.

    URL is the Discord webhook. The default is that of `scrubjay serve` on this machine.
    """
    if not find_spec("discord"):
        raise ConfigError(missing_extra("relay"))
    from scrubjay.platforms.discord.connection import run_relay

    url = (url or f"http://127.0.0.1:{read_variable(read_environment(), 'PORT')}/discord").strip()
    if not re.fullmatch(r"https?://[^\s/]+\S*", url):
        raise ConfigError("The URL must start with https:// or http://.")
    with open_runtime(needs_workspace=False) as runtime, suppress(KeyboardInterrupt):
        config = runtime.config
        if not (config.key and config.discord_token):
            raise ConfigError(
                "The relay needs DISCORD_TOKEN, and the SCRUBJAY_KEY that the bot has. Set both."
            )
        logging.getLogger(run_relay.__module__).setLevel(logging.INFO)
        forwarder = Forwarder(url, config.key)
        with forwarder.running():
            run_relay(
                config, forwarder.add, lambda: load_settings(runtime.store).profile.status, message_content
            )
