"""What an answer drew on, for the person who asked, as far as they may see it now."""

from collections.abc import Iterator

from scrubjay.chat import Command, Incoming, Place
from scrubjay.layout import MessageRef, PersonRef
from scrubjay.memory.audience import Audience
from scrubjay.review.texts import NOT_FOR_YOU, Item, Texts
from scrubjay.review.turns import PastTurn, find_turn
from scrubjay.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.text.split import clipped
from scrubjay.turn.access import memory_access, private_audience, standpoint_of
from scrubjay.turn.load import is_allowed
from scrubjay.turn.readable import Readable
from scrubjay.turn.record import TurnRecord
from scrubjay.turn.services import Services
from scrubjay.turn.transcript import inline_code

SEARCHED_DAYS = 30
MAX_ITEMS, MAX_CHARACTERS = 12, 200
"""Of each kind, and of each item, so that all fits the few messages that a command may post."""
NOT_KEPT = (
    f"I have no record of that message. Choose an answer that I finished in the last {SEARCHED_DAYS} days, "
    "or its question."
)
NOT_YOURS = "Only the person who asked can see what that answer drew on."
HIDDEN = Item(note=NOT_FOR_YOU)


def why(services: Services, settings: Settings, command: Command) -> str:
    asking = command.incoming.model_copy(update={"private": True})
    platform = services.platforms[asking.channel.platform]
    place = platform.place(asking.channel, settings)
    if not is_allowed(services, settings, asking, place):
        return "Sorry, I am not available to you here."
    audience = private_audience(platform.access(asking.destination, settings), asking, place)
    since = services.clock.time() - SEARCHED_DAYS * DAY_SECONDS
    folders = (asking.channel.folder, audience.folder) if command.target else ()
    turns = (find_turn(services.store, MessageRef(each, str(command.target)), since) for each in folders)
    turn = next(filter(None, turns), None)
    if not (turn and turn.record):
        return NOT_KEPT
    if turn.record.person.id != asking.sender.id:
        return NOT_YOURS
    if not turn.record.has_prompt:
        return "That question never reached my model."
    drawn_on = _DrawnOn(services, settings, place, asking, audience, turn.record)
    parts = [_part(title, items) for title, items in drawn_on.sections(turn) if items]
    return "\n\n".join(["That answer was given the following. It may not have used all of it.", *parts])


class _DrawnOn:
    def __init__(
        self,
        services: Services,
        settings: Settings,
        place: Place,
        asking: Incoming,
        audience: Audience,
        record: TurnRecord,
    ) -> None:
        self._platform, asked = services.platforms[asking.channel.platform], asking.destination
        self._asking, self._audience, self._record = asking, audience, record
        self._texts = Texts(services, memory_access(services, settings, audience, place, asked))
        self._readable = Readable(
            services.store, self._platform, settings, standpoint_of(audience, place, asked)
        )

    def sections(self, turn: PastTurn) -> Iterator[tuple[str, list[Item]]]:
        record, texts, platform = self._record, self._texts, self._record.channel.platform
        for person in record.people:
            owner = PersonRef(platform, person.id)
            is_own = owner == self._asking.sender
            facts = [texts.fact(owner, each) for each in person.facts]
            yield (
                "What I knew about you" if is_own else f"What I knew about {inline_code(person.name)}",
                facts,
            )
        yield "Notes", [texts.note(platform, each) for each in record.notes]
        passages = texts.passages(record.passages, self._audience.open_server)
        sections = (Item("", each.label, link=each.link) if each.text else HIDDEN for each in passages)
        yield "Documents", list(dict.fromkeys(sections))
        yield "Older messages", [self._linked(ref) for ref in record.past]
        called = (str(line.get("name")) for line in turn.lines if line.get("type") == "tool_call")
        yield "Tools that I called", [Item(text=name) for name in dict.fromkeys(called)]
        count = record.message_count
        also = [f"{count:,} earlier message{'s' * (count > 1)} of this conversation"] * bool(count)
        also += ["instructions from whoever runs me"] * bool(record.rules)
        yield "Also", [Item(note=words) for words in (*also, "what my model knows by itself")]

    def _linked(self, ref: MessageRef) -> Item:
        if ref.folder == self._audience.folder:
            return Item(note="one of your private questions")
        is_readable = not self._texts.tombstones.withhold(ref) and self._readable.confirm({ref.folder})
        place = self._readable.places.get(ref.folder)
        return Item(link=self._platform.link(place.channel, ref.ts)) if is_readable and place else HIDDEN


def _part(title: str, items: list[Item]) -> str:
    more = [f"- and {len(items) - MAX_ITEMS} more"] * (len(items) > MAX_ITEMS)
    return "\n".join([f"**{title}**", *(f"- {_line(item)}" for item in items[-MAX_ITEMS:]), *more])


def _line(item: Item) -> str:
    # As code, so that no Markdown in a memory or a title takes effect.
    text = item.text and inline_code(clipped(item.text, MAX_CHARACTERS))
    is_address = item.link.startswith(("http://", "https://")) and not set(item.link) & set("<> \n")
    link = f"<{item.link}>" if is_address else item.link and inline_code(item.link)
    note = f"({item.note})" if item.note and text else item.note
    return " ".join(filter(None, [text, link, note]))
