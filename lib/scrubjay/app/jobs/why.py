"""What an answer drew on, for the person who asked, as far as they may see it now."""

from scrubjay.app.review.explanation import given_to
from scrubjay.core.chat import Command
from scrubjay.memory.context import Context
from scrubjay.memory.history.context_file import ContextFile
from scrubjay.memory.history.history import History
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.text.split import clipped
from scrubjay.turn import sources
from scrubjay.turn.endings import inline_code
from scrubjay.turn.services import Services
from scrubjay.turn.sources.rules import RULES
from scrubjay.turn.sources.source import Item, Review

SEARCHED_DAYS = 30
MAX_ITEMS, MAX_CHARACTERS = 12, 200
"""How many items of a kind are shown, and how much of each. A command may post only a few messages."""
NOT_KEPT = (
    f"I have no record of that message. Choose an answer that I finished in the last {SEARCHED_DAYS} days, "
    "or its question."
)
NOT_YOURS = "Only the person who asked can see what that answer drew on."


def why(services: Services, settings: Settings, command: Command) -> str:
    reader = Context(services, command.incoming.model_copy(update={"private": True}))
    if not reader.is_allowed:
        return "Sorry, I am not available to you here."
    since = services.clock.time() - SEARCHED_DAYS * DAY_SECONDS
    folders = (reader.trigger.channel.folder, reader.audience.folder) if command.target else ()
    turns = (ContextFile(services.store, each).find_turn(str(command.target), since) for each in folders)
    turn = next(filter(None, turns), None)
    if not (turn and (record := turn.record)):
        return NOT_KEPT
    if record.person.id != reader.asker.id:
        return NOT_YOURS
    if not record.model:
        return "That question never reached my model."
    review = Review(services, History(services.store, edit_bytes=None), record.channel, reader)
    explained = {part.title: part.items for part in given_to(record, review) if part.items}
    parts = {each.title: explained.get(each.title, []) for each in sources.SOURCES if each is not RULES}
    parts["Tools that I called"] = [Item(text=step.tool) for step in turn.steps if step.kind == "tool_call"]
    also = ["instructions from whoever runs me"] if RULES.title in explained else []
    if count := record.message_count:
        also.insert(0, f"{count:,} earlier {'message' if count == 1 else 'messages'} of this conversation")
    parts["Also"] = [Item(note=words) for words in (*also, "what my model knows by itself")]
    written = [_part(title, items) for title, items in parts.items() if items]
    return "\n\n".join(["That answer was given the following. It may not have used all of it.", *written])


def _part(title: str, items: list[Item]) -> str:
    lines = list(dict.fromkeys(f"- {_line(item)}" for item in items))
    more = [f"- and {len(lines) - MAX_ITEMS} more"] if len(lines) > MAX_ITEMS else []
    return "\n".join([f"**{title}**", *lines[-MAX_ITEMS:], *more])


def _line(item: Item) -> str:
    """Write an item as code, so that no Markdown in it takes effect. A link stands in for its text."""
    label = item.label and inline_code(item.label)
    text = "" if item.link else item.text and inline_code(clipped(item.text, MAX_CHARACTERS))
    is_address = item.link.startswith(("http://", "https://")) and not set(item.link) & set("<> \n")
    link = f"<{item.link}>" if is_address else item.link and inline_code(item.link)
    note = f"({item.note})" if item.note and (text or link) else item.note
    return ": ".join(filter(None, [label, " ".join(filter(None, [text, link, note]))]))
