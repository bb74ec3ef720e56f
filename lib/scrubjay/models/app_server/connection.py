"""One WebSocket to an App Server: commands with their replies, and the frames in between."""

import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed
from websockets.exceptions import (
    ConnectionClosed,
    InvalidMessage,
    InvalidStatus,
    InvalidURI,
    WebSocketException,
)
from websockets.sync.client import ClientConnection, connect

from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.models.agent import AgentError, AgentUnavailable
from scrubjay.models.failures import NotLetta, one_line

REPLY_SECONDS = 30
RESTART_SECONDS = 10
_EMBEDDED_IS_DOWN = (
    "The embedded Letta server has stopped and has not come back yet. "
    "If this lasts, the reason is in the workspace's .state/letta/server.log."
)
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_DROPPED = "The connection to the Letta App Server dropped. Check that it is running."


class Refused(AgentError):
    """The server understood a command and would not carry it out."""

    def __init__(self, command: str, reason: str) -> None:
        super().__init__(f"The Letta App Server refused {command}: {one_line(reason)}")
        self.reason = reason


class Connection:
    """An open WebSocket to an App Server. Only one thread may use it."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._unread: deque[Json] = deque()

    def send(self, frame: Json) -> None:
        try:
            self._socket.send(encode(frame), text=True)
        except ConnectionClosed as error:
            raise AgentUnavailable(_DROPPED) from error

    def ask(self, command: str, seconds: float = REPLY_SECONDS, /, **fields: object) -> Json:
        """Send a command and return its reply. Frames that arrive before the reply are kept for `receive`."""
        request_id = uuid.uuid4().hex
        self.send({"type": command, "request_id": request_id, **fields})
        return self._reply(command, request_id, seconds)

    def ask_pages(self, command: str, /, **fields: object) -> list[Json]:
        """Send a command that is answered in several frames, and return them all."""
        pages = [self.ask(command, **fields)]
        while not pages[-1]["done"]:
            pages.append(self._reply(command, pages[0]["request_id"], REPLY_SECONDS))
        return pages

    def _reply(self, command: str, request_id: str, seconds: float) -> Json:
        deadline = time.monotonic() + seconds
        while frame := self._read(deadline):
            if frame.get("request_id") != request_id:
                self._unread.append(frame)
            elif frame.get("success") is False or frame.get("accepted") is False:
                raise Refused(command, str(frame.get("error", "it gave no reason")))
            else:
                return frame
        raise AgentUnavailable(f"The Letta App Server did not answer {command} within {seconds:g} s.")

    def receive(self, deadline: float) -> Json | None:
        """The next frame, or None once the monotonic clock passes `deadline`."""
        return self._unread.popleft() if self._unread else self._read(deadline)

    def take_unread(self) -> list[Json]:
        frames = list(self._unread)
        self._unread.clear()
        return frames

    def _read(self, deadline: float) -> Json | None:
        try:
            return decode_object(self._socket.recv(max(0, deadline - time.monotonic())))
        except TimeoutError:
            return None
        except ConnectionClosed as error:
            raise AgentUnavailable(_DROPPED) from error
        except Malformed as error:
            raise AgentError(f"The Letta App Server sent a frame that cannot be read. {error}") from error


@contextmanager
def connected(base_url: str, token: str, is_embedded: bool = False) -> Iterator[Connection]:
    """Open a connection.

    An embedded server that is away is about to be started again, so it is waited for.
    """
    patiently = Retrying(
        retry=retry_if_exception_type((ConnectionError, InvalidMessage)),
        wait=wait_fixed(0.1),
        stop=stop_after_delay(RESTART_SECONDS if is_embedded else 0),
        reraise=True,
    )
    with ExitStack() as stack:
        try:
            socket = patiently(
                lambda: stack.enter_context(
                    connect(
                        base_url.rstrip("/").removesuffix("/ws") + "/ws",
                        additional_headers={"Authorization": f"Bearer {token}"} if token else {},
                        proxy=None if urlsplit(base_url).hostname in _LOOPBACK else True,
                        compression=None,
                        close_timeout=2,
                        # Stored messages come back with their images.
                        max_size=None,
                        # A full queue stops reading, and pings would go unanswered during a slow tool.
                        max_queue=None,
                    )
                )
            )
        except InvalidStatus as error:
            raise _rejection(error.response.status_code) from None
        except (InvalidURI, ValueError):
            raise AgentError("LETTA_BASE_URL is malformed: write it as ws://HOST:PORT.") from None
        except (OSError, WebSocketException) as error:
            raise AgentUnavailable(
                _EMBEDDED_IS_DOWN
                if is_embedded
                else f"The Letta App Server cannot be reached ({type(error).__name__}). "
                "Check that it is running at LETTA_BASE_URL."
            ) from error
        yield Connection(socket)


def _rejection(status: int) -> AgentError:
    if status in (401, 403):
        return AgentError("The Letta App Server refused the token. Set LETTA_API_KEY to its token.")
    if status == 429 or status >= 500:
        return AgentUnavailable(
            f"LETTA_BASE_URL answered HTTP {status}. Check that an App Server listens there."
        )
    return NotLetta(f"it answered HTTP {status}, where an App Server opens a WebSocket")
