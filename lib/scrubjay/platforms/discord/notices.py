"""Text that only one person sees: the answer to a command, or a notice after an answer."""

from collections.abc import Callable, Sequence

from scrubjay.chat import Destination
from scrubjay.clock import Clock
from scrubjay.commands import Button
from scrubjay.platforms.discord.api import FOLLOW_UPS_SPENT, DiscordApi
from scrubjay.platforms.discord.buttons import rows_of
from scrubjay.platforms.discord.layout import lay_out, request_for
from scrubjay.platforms.discord.messages import SILENT, STILL_THINKING
from scrubjay.platforms.discord.surfaces import InteractionToken, TokenSpent
from scrubjay.platforms.discord.webhook import EPHEMERAL
from scrubjay.platforms.platform import MessageGone, PlatformError, RateLimited, Unavailable, retry_patiently
from scrubjay.text.json_text import Json

PATIENCE_SECONDS = 15


def tell(api: DiscordApi, to: Destination, text: str, buttons: Sequence[Button]) -> None:
    token, route = InteractionToken(api, to), to.route
    answers_command = bool(route.get("command"))
    pieces = lay_out(text, running=False, user_install=bool(route.get("user_install")))
    try:
        # A follow-up would take a placeholder's place, and be as public as it.
        if not (answers_command or "clicker" in route):
            original = patiently(api.clock, token.call, "GET", "/messages/@original", {})
            if original.get("flags", 0) & STILL_THINKING:
                return
        for index, piece in enumerate(pieces):
            rows = rows_of(buttons) if index == len(pieces) - 1 else []
            if answers_command and index == 0:
                patiently(api.clock, token.call, "PATCH", "/messages/@original", request_for(piece, rows))
            else:
                patiently(api.clock, token.call, "POST", "", request_for(piece, rows, flags=EPHEMERAL))
    except (TokenSpent, MessageGone):
        pass
    except PlatformError as error:
        if error.code != FOLLOW_UPS_SPENT:
            raise


def tell_in_dm(api: DiscordApi, channel_id: str, text: str) -> None:
    """Only an interaction can have an ephemeral message, and a DM needs none."""
    for piece in lay_out(text, running=False):
        request = request_for(piece, [], flags=SILENT)
        patiently(api.clock, api.call, "POST", f"/channels/{channel_id}/messages", request)


def patiently(clock: Clock, call: Callable[..., Json], method: str, path: str, request: Json) -> Json:
    # A post has no nonce, so it is repeated only when it surely did nothing.
    retrying = retry_patiently(clock, PATIENCE_SECONDS, RateLimited if method == "POST" else Unavailable)
    return retrying(call, method, path, **request)
