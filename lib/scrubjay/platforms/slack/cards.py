"""The blocks of what follows an answer, and how such a message is known again in history. No I/O."""

from collections.abc import Iterator, Sequence

from scrubjay.commands import Button
from scrubjay.platforms.fences import stretches
from scrubjay.platforms.slack.blocks import objects, string
from scrubjay.platforms.slack.buttons import actions
from scrubjay.platforms.slack.mrkdwn import escaped, mrkdwn_messages
from scrubjay.text.json_text import Json

SECTION_LIMIT_BYTES = 2900
PREVIEW_CHARACTERS = 200
NO_UNFURLING: Json = {"unfurl_links": False, "unfurl_media": False}
"""The arguments that keep Slack from fetching a message's links to preview them."""
_MARK = "scrubjay-extra-"


def body_of(markdown: str, name: str, buttons: Sequence[Button] = (), thread: str | None = None) -> Json:
    blocks = [*_blocks(markdown), *([actions(buttons, thread)] if buttons else [])]
    blocks[0]["block_id"] = _MARK + name
    # Beside blocks, `text` is only what a notification shows.
    preview = escaped(markdown.strip().partition("\n")[0][:PREVIEW_CHARACTERS])
    return {"text": preview, "blocks": blocks, **NO_UNFURLING}


def name_of(raw: Json) -> str | None:
    ids = (string(block.get("block_id")) for block in objects(raw.get("blocks")))
    return next((each.removeprefix(_MARK) for each in ids if each.startswith(_MARK)), None)


def is_extra(raw: Json) -> bool:
    """For a message of the bot's own. No answer has a file."""
    return bool(raw.get("files")) or name_of(raw) is not None


def section(mrkdwn: str) -> Json:
    # Without `verbatim`, Slack would turn a bare @here into a mention.
    return {"type": "section", "text": {"type": "mrkdwn", "text": mrkdwn, "verbatim": True}}


def _blocks(markdown: str) -> Iterator[Json]:
    for text, is_code in stretches(markdown):
        if is_code:
            # Rich text is the one kind in which Slack reads no markup.
            code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
            yield {"type": "rich_text", "elements": [code]}
        else:
            yield from map(section, mrkdwn_messages(text, SECTION_LIMIT_BYTES))
