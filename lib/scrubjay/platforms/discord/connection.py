"""`serve --connect` on Discord: the gateway's events become the jobs that the webhook would queue."""

import logging
from concurrent.futures import ThreadPoolExecutor

from scrubjay.config import Config
from scrubjay.errors import ScrubjayError
from scrubjay.platforms.discord.account import CONTENT_INTENT
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.gateway import run_relay
from scrubjay.platforms.discord.webhook import EPHEMERAL, read_event, read_interaction
from scrubjay.platforms.platform import PlatformError, Unavailable, retry_briefly
from scrubjay.platforms.webhook import NOT_QUEUED, Receiver
from scrubjay.queues.queue import QueueError
from scrubjay.text.json_text import Json

logger = logging.getLogger(__name__)

INTERACTIONS_AT_ONCE = 8
ALREADY_ACKNOWLEDGED = 40060


def run(config: Config, receiver: Receiver) -> None:
    """Returns only by raising: Unavailable before it has connected, or a refusal."""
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
    """The callback comes first, since the token is of no use to the job until Discord has it."""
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
