"""The connection to Discord's gateway, for `serve --connect` and the relay. It needs `scrubjay[relay]`."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from scrubjay.core.config import Config
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json
from scrubjay.platforms.discord.account import CONTENT_INTENT
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.forwarder import worth_forwarding
from scrubjay.platforms.discord.webhook import EPHEMERAL, read_event, read_interaction
from scrubjay.platforms.platform import PlatformError, Unavailable, retry_briefly
from scrubjay.platforms.webhook import NOT_QUEUED, Receiver
from scrubjay.storage.queues.queue import QueueError

logger = logging.getLogger(__name__)


INTERACTIONS_AT_ONCE = 8
ALREADY_ACKNOWLEDGED = 40060
SPARE_SESSIONS = 1
"""Discord resets the token of a bot that uses the last of the day's sessions."""
RETRY_SECONDS = 30
STATUS_SECONDS = 60


def run(config: Config, receiver: Receiver) -> None:
    """Queue what the gateway sends. Ends only by raising: Unavailable before it connects, or a refusal."""
    api = DiscordApi(config.discord_api_base, config.discord_token)
    app = api.get("/applications/@me")
    if app.get("interactions_endpoint_url"):
        logger.warning(
            "Discord sends commands to the app's Interactions Endpoint URL, and not to this connection. "
            "Clear it under General Information, unless that address leads here."
        )
    # Neither may hold up the gateway's heartbeat, and a command has 3 s, so it waits behind no message.
    with ThreadPoolExecutor(1) as in_order, ThreadPoolExecutor(INTERACTIONS_AT_ONCE) as at_once:

        def hear(event: Json) -> None:
            pool = at_once if event["t"] == "INTERACTION_CREATE" else in_order
            pool.submit(_take, api, receiver, event)

        has_content = bool(app.get("flags", 0) & CONTENT_INTENT)
        run_relay(config, hear, receiver.status, has_content, also=("INTERACTION_CREATE",))


def _take(api: DiscordApi, receiver: Receiver, event: Json) -> None:
    try:
        match event:
            case {"t": "READY"}:
                receiver.connected()
            case {"t": "INTERACTION_CREATE", "d": dict(interaction)}:
                _answer(api, receiver, interaction)
            case _:
                receiver.queue(read_event(event).job)
    except Exception as error:
        expected = isinstance(error, ScrubjayError)
        logger.error(
            "An event from Discord was dropped. %s", error if expected else "", exc_info=not expected
        )


def _answer(api: DiscordApi, receiver: Receiver, interaction: Json) -> None:
    """Acknowledge an interaction and then queue it, since its token works only once it is acknowledged."""
    ack, token = read_interaction(interaction), interaction["token"]
    try:
        retry_briefly(api.call)("POST", f"/interactions/{interaction['id']}/{token}/callback", ack.body)
    except PlatformError as error:
        # After a lost reply Discord may have the callback, and nothing would bring the command again.
        if not (isinstance(error, Unavailable) or error.code == ALREADY_ACKNOWLEDGED):
            raise
    try:
        receiver.queue(ack.job)
    except QueueError:
        api.call(
            "POST",
            f"/webhooks/{interaction['application_id']}/{token}",
            {"content": NOT_QUEUED, "flags": EPHEMERAL},
        )
        raise


def run_relay(
    config: Config,
    forward: Callable[[Json], None],
    status: Callable[[], str],
    message_content: bool,
    also: tuple[str, ...] = (),
) -> None:
    """Runs until it is interrupted, or Discord refuses it for good. `also` names events besides messages."""
    # The library warns of an Interactions Endpoint URL, which the relay is made for.
    logging.getLogger("discord.client").setLevel(logging.ERROR)
    api = DiscordApi(config.discord_api_base, config.discord_token)
    intents = discord.Intents(guilds=True, messages=True, message_content=message_content)
    # The library keeps both of its addresses in class attributes.
    Route.BASE = api.base
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    while True:
        try:
            DiscordWebSocket.DEFAULT_GATEWAY = URL(_wait_for_a_session(api))
            with suppress(_NoSessionsLeft):
                asyncio.run(_Client(api, intents, forward, status, also).serve(config.discord_token))
        except Unavailable as error:
            logger.warning("%s Trying again in %d s.", error, RETRY_SECONDS)
            time.sleep(RETRY_SECONDS)


def _wait_for_a_session(api: DiscordApi) -> str:
    while _is_spent(gateway := api.get("/gateway/bot")):
        seconds = gateway["session_start_limit"]["reset_after"] / 1000 + 1
        logger.warning("Today's gateway sessions are used up. Waiting %d s, to keep the token.", seconds)
        time.sleep(seconds)
    return str(gateway["url"])


def _is_spent(gateway: Json) -> bool:
    return bool(gateway["session_start_limit"]["remaining"] <= SPARE_SESSIONS)


class _NoSessionsLeft(Exception):
    pass


class _Client(discord.Client):
    def __init__(
        self,
        api: DiscordApi,
        intents: discord.Intents,
        forward: Callable[[Json], None],
        status: Callable[[], str],
        also: tuple[str, ...],
    ) -> None:
        super().__init__(intents=intents, enable_debug_events=True, max_messages=None)
        self._api = api
        self._forward = forward
        self._read_status = status
        self._shown = ""
        self._also = also
        # Its own reading of an interaction is of no use here, and could fail on a part that it does not know.
        self._connection.parsers["INTERACTION_CREATE"] = lambda data: None

    async def serve(self, token: str) -> None:
        async with self:
            presence = asyncio.create_task(self._keep_status())
            try:
                await self.start(token)
            except discord.PrivilegedIntentsRequired:
                raise ConfigError(
                    "Discord refused the Message Content intent. Turn it on under Bot in the developer "
                    "portal, or run `scrubjay relay --no-message-content` to read only mentions and DMs."
                ) from None
            except discord.LoginFailure:
                raise ConfigError(
                    "Discord refused the bot's token. Set DISCORD_TOKEN to a valid one."
                ) from None
            except discord.ConnectionClosed as error:
                raise ConfigError(
                    f"Discord closed the gateway for good (code {error.code}). Check DISCORD_TOKEN, and that "
                    "the bot is in fewer than 2,500 servers."
                ) from None
            except (OSError, aiohttp.ClientError, discord.HTTPException, AttributeError) as error:
                # The library's own reconnection fails with AttributeError if it has never had a socket.
                if isinstance(error, AttributeError) and self.ws is not None:
                    raise
                raise Unavailable("Discord's gateway cannot be reached.") from None
            finally:
                presence.cancel()

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        await super().before_identify_hook(shard_id, initial=initial)
        if not initial and _is_spent(await asyncio.to_thread(self._api.get, "/gateway/bot")):
            raise _NoSessionsLeft

    async def on_socket_raw_receive(self, text: str) -> None:
        frame, bot_id = json.loads(text), str(self.user.id) if self.user else ""
        for event in [frame] if frame.get("t") in self._also else worth_forwarding(frame, bot_id):
            self._forward(event)

    async def on_connect(self) -> None:
        logger.info("Connected to Discord as %s.", self.user)
        self._shown = ""
        await self._show_status()

    async def _keep_status(self) -> None:
        while True:
            await asyncio.sleep(STATUS_SECONDS)
            await self._show_status()

    async def _show_status(self) -> None:
        try:
            text = (await asyncio.to_thread(self._read_status))[:128]
            if text != self._shown and self.ws:
                await self.change_presence(activity=discord.CustomActivity(text) if text else None)
                self._shown = text
        except (ScrubjayError, OSError, aiohttp.ClientError, discord.ConnectionClosed) as error:
            logger.warning("The status was not set. %s", error)
