"""`scrubjay why`"""

import json
import re
import textwrap

import click

from scrubjay.admin.cli.display import one_line
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.admin.playground.terminal import harmless
from scrubjay.app.review.explanation import Explanation, explain
from scrubjay.app.review.turns import context_folders
from scrubjay.core.chat import ID_PATTERN
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import Folder, MessageRef, asker_of, channel_folder, platform_in
from scrubjay.memory.history.context_file import ContextFile, PastTurn
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.storage.store import Store
from scrubjay.turn.sources.source import Item


@click.command()
@click.argument("link")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(link: str, as_json: bool) -> None:
    """Show why the bot said something: what it was given, what it did, and what that took.

    LINK is that of a question or its answer, from "Copy link" in Discord or Slack. Put it in quotes.
    FOLDER/TS, with the ts from that folder's log, works too.
    """
    message = _message_named(link)
    with open_runtime() as runtime:
        if not (turn := _find(runtime.store, message)):
            raise Malformed(
                f"{runtime.config.workspace} has no turn for that message. The bot may not have answered it, "
                "or not yet. Or it was erased, or SCRUBJAY_WORKSPACE is another install's."
            )
        explanation = explain(runtime.services, turn)
    click.echo(json.dumps(explanation.as_json()) if as_json else _printed(explanation))


def _message_named(given: str) -> MessageRef:
    link = given.strip().strip("\"'<>")
    if message := message_at(link):
        return message
    folder, _, ts = link.rpartition("/")
    if folder and "." not in folder and all(re.fullmatch(ID_PATTERN, name) for name in link.split("/")):
        return MessageRef(Folder(folder), ts)
    raise Malformed(
        "That is not a link to a message. In the message's menu, choose Copy Message Link or Copy link."
    )


def _find(store: Store, message: MessageRef) -> PastTurn | None:
    """Find the message's turn.

    On Slack a private question can be a message, whose turn is in its asker's folder.
    """
    if turn := ContextFile(store, message.folder).find_turn(message.ts):
        return turn
    private = (
        f for f in context_folders(store) if asker_of(f) and platform_in(f) == platform_in(message.folder)
    )
    turns = filter(None, (ContextFile(store, folder).find_turn(message.ts) for folder in private))
    return next((turn for turn in turns if turn.channel == message.folder), None)


def _printed(explanation: Explanation) -> str:
    parts = {title: list(map(_item, items)) or [when_empty] for title, items, when_empty in explanation.parts}
    parts["Time"] = [f"{stage}: {seconds:.2f} s" for stage, seconds in explanation.stages]
    blocks = ("\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in parts.items() if lines)
    return "\n\n".join(blocks).encode(errors="replace").decode()


def _item(item: Item) -> str:
    """Further lines are indented, so that no text can pass for a heading or another item."""
    label = " ".join(map(one_line, filter(None, [item.label, item.link, item.note and f"({item.note})"])))
    first, _, rest = "\n".join(harmless(item.text).strip().splitlines()).partition("\n")
    return "\n".join(filter(None, [": ".join(filter(None, [label, first])), textwrap.indent(rest, " " * 6)]))


def message_at(link: str) -> MessageRef | None:
    for spec in PLATFORMS.values():
        if found := re.fullmatch(rf"(https?://)?{spec.link}/?([?#|].*)?", link, re.ASCII):
            parts = found.groupdict()
            ts = ".".join(filter(None, [parts["ts"], parts.get("micro")]))
            return MessageRef(channel_folder(spec.name, parts.get("server"), parts["channel"]), ts)
    return None
