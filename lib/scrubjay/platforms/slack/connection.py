"""`serve --connect` on Slack: Socket Mode's envelopes become the jobs that the webhook would queue."""

import logging
import queue
import time

from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from scrubjay.core.config import Config
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.account import socket_address
from scrubjay.platforms.slack.webhook import read_envelope
from scrubjay.platforms.webhook import Receiver
from scrubjay.storage.queues.queue import QueueError

logger = logging.getLogger(__name__)


class _Client(SocketModeClient):
    """Reports a refused token, with which the SDK's own client would try to reconnect for ever."""

    def __init__(self, config: Config) -> None:
        # One listener at a time keeps the chat's order.
        super().__init__(
            config.slack_app_token, web_client=WebClient(base_url=config.slack_api_base), concurrency=1
        )
        self.refusals: queue.Queue[PlatformError] = queue.Queue()

    def issue_new_wss_url(self) -> str:
        try:
            return socket_address(self.web_client.base_url, self.app_token)
        except Unavailable as error:
            time.sleep(error.retry_after)
            raise
        except PlatformError as refusal:
            self.refusals.put(refusal)
            raise


def run(config: Config, receiver: Receiver) -> None:
    """Queue what the socket sends. Ends only by raising: Unavailable before it connects, or a refusal."""
    client = _Client(config)

    def hear(socket: BaseSocketModeClient, envelope: Json, raw: str | None) -> None:
        if envelope.get("type") == "hello":
            receiver.connected()
        elif "envelope_id" in envelope:
            socket.send_socket_mode_response(
                SocketModeResponse(envelope["envelope_id"], _take(receiver, envelope))
            )

    client.message_listeners.append(hear)
    try:
        client.connect()
        raise client.refusals.get()
    finally:
        client.close()


def _take(receiver: Receiver, envelope: Json) -> Json | None:
    """Queue an envelope and return its acknowledgement. If this raises, Slack sends the event again."""
    try:
        ack = read_envelope(envelope)
        receiver.queue(ack.job)
    except Malformed as error:
        logger.error("An event from Slack was dropped. %s", error)
        return None
    except QueueError as error:
        if ack.body_if_not_queued is None:
            raise
        logger.error("A question was not queued. %s", error)
        return ack.body_if_not_queued
    return ack.body
