"""Finished messages through a response URL, or for one person's eyes."""

from collections.abc import Sequence

from scrubjay.chat import Destination
from scrubjay.commands import Button
from scrubjay.platforms.platform import PlatformError, Unavailable, retry_briefly_on
from scrubjay.platforms.slack.api import BAD_CONTENT, SlackApi
from scrubjay.platforms.slack.buttons import actions
from scrubjay.platforms.slack.mrkdwn import mrkdwn_messages
from scrubjay.text.json_text import Json

# Slack documents characters, and has been seen to count bytes. Bytes satisfy both.
TEXT_LIMIT_BYTES = 3900
SECTION_LIMIT_BYTES = 2900
URL_POSTS = 4
"""A response URL takes five posts. The last is kept for a notice."""
NOT_A_MEMBER = ("not_in_channel", "channel_not_found")


def respond(api: SlackApi, to: Destination, index: int, body: Json, *, public: bool = False) -> None:
    url, thread = to.route.get("url"), to.thread
    replace = index == 0 and bool(to.route.get("replace"))
    # A response URL cannot put a new ephemeral message in a thread.
    if url and index < URL_POSTS and (replace or not thread):
        visibility = "in_channel" if public else "ephemeral"
        try:
            return api.respond(url, body | {"response_type": visibility, "replace_original": replace})
        except Unavailable:
            raise
        except PlatformError:
            pass  # The URL has expired or is used up.
    user = to.person.id
    try:
        api.call("chat.postEphemeral", channel=to.channel.id, user=user, thread_ts=thread, **body)
    except PlatformError as error:
        if error.code in BAD_CONTENT and "blocks" in body:
            return respond(api, to, index, {"text": body["text"]}, public=public)
        if error.code not in (*NOT_A_MEMBER, "user_not_in_channel"):
            raise
        api.call("chat.postMessage", channel=user, **body)


def tell(api: SlackApi, to: Destination, markdown: str, buttons: Sequence[Button]) -> None:
    # Slack does not show an ephemeral message in a thread that has no replies, so this goes where they typed.
    if to.thread == to.ts:
        to = to.model_copy(update={"thread": None})
    texts = mrkdwn_messages(markdown, SECTION_LIMIT_BYTES if buttons else TEXT_LIMIT_BYTES)
    for index, text in enumerate(texts):
        body: Json = {"text": text}
        if buttons and index == len(texts) - 1:
            # Without `verbatim`, Slack would turn a bare @here into a mention.
            section = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
            body["blocks"] = [section, actions(buttons, to.thread)]
        retry_briefly_on(api.clock)(respond, api, to, index, body)
