"""Finished messages through a response URL, or for one person's eyes."""

from scrubjay.chat import Destination
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import BAD_CONTENT, SlackApi
from scrubjay.platforms.slack.cards import NO_UNFURLING, name_of
from scrubjay.text.json_text import Json

# Slack documents characters, and has been seen to count bytes. Bytes satisfy both.
TEXT_LIMIT_BYTES = 3900
URL_POSTS = 4
"""A response URL takes five posts. The last is kept for a notice."""
NOT_A_MEMBER = ("not_in_channel", "channel_not_found")
SPARES_URL = "spares_url"
"""In a route: others draw on the URL's five posts too, so it is used only where nothing else reaches."""


def goes_by_dm(to: Destination) -> bool:
    """Whether it is a private message that follows nothing, or that follows a click on a card in the DM."""
    return to.by_dm or (to.private and to.route.get("clicked_in", to.channel.id) != to.channel.id)


def respond(api: SlackApi, to: Destination, index: int, body: Json, *, public: bool = False) -> None:
    """Sends one message by the first way that reaches the person. No way previews its links."""
    user, is_url_last = to.person.id, to.route.get(SPARES_URL) and not public
    if not is_url_last and _through_url(api, to, index, body, public):
        return None
    try:
        # This method previews nothing, and has no arguments for that.
        shown = {name: value for name, value in body.items() if name not in NO_UNFURLING}
        api.call("chat.postEphemeral", channel=to.channel.id, user=user, thread_ts=to.thread, **shown)
    except PlatformError as error:
        # A card's `text` is only its first line.
        if error.code in BAD_CONTENT and "blocks" in body and not name_of(body):
            return respond(api, to, index, {"text": body["text"]}, public=public)
        if error.code not in (*NOT_A_MEMBER, "user_not_in_channel"):
            raise
        if not (is_url_last and _through_url(api, to, index, body, public)):
            api.call("chat.postMessage", channel=user, **body | NO_UNFURLING)
    return None


def _through_url(api: SlackApi, to: Destination, index: int, body: Json, public: bool) -> bool:
    url, replace = to.route.get("url"), index == 0 and bool(to.route.get("replace"))
    # A response URL cannot put a new ephemeral message in a thread, or show one to any but its own person.
    reaches = (replace or not to.thread) and (public or to.route.get("clicker", to.person.id) == to.person.id)
    if not (url and reaches and index < URL_POSTS):
        return False
    try:
        visibility = "in_channel" if public else "ephemeral"
        api.respond(url, body | NO_UNFURLING | {"response_type": visibility, "replace_original": replace})
    except Unavailable:
        raise
    except PlatformError:
        return False  # The URL has expired or is used up.
    return True


def where_notices_show(to: Destination) -> Destination:
    # Slack does not show an ephemeral message in a thread that has no replies, so it goes where they typed.
    if to.thread == to.ts:
        to = to.model_copy(update={"thread": None})
    if "clicked_in" in to.route and goes_by_dm(to):
        clicked_in = to.channel.model_copy(update={"id": to.route["clicked_in"]})
        to = to.model_copy(update={"channel": clicked_in, "thread": None})
    return to
