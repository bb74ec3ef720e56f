"""What an answer drew on, for the person who asked, as far as they may see it now."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from scrubjay import policy
from scrubjay.chat import Channel, Command, Incoming
from scrubjay.layout import MessageRef, PersonRef, channel_id_of
from scrubjay.memory.audience import Audience
from scrubjay.memory.preferences import PREFERENCES
from scrubjay.platforms.platform import Platform, PlatformError
from scrubjay.review.texts import Item, Texts, Traced
from scrubjay.review.turns import PastTurn, find_turn
from scrubjay.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS
from scrubjay.text.split import clipped
from scrubjay.turn.load import is_allowed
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
HIDDEN = Item(note="not for you to see now")


def why(services: Services, settings: Settings, command: Command) -> str:
    asking = command.incoming.model_copy(update={"private": True})
    platform = services.platforms[asking.channel.platform]
    place = platform.locate(asking.channel, settings)
    if not is_allowed(services, settings, asking, place):
        return "Sorry, I am not available to you here."
    is_guest = platform.is_guest(asking.message.author) or bool(asking.outside_team)
    audience, since = (
        Audience.of(asking, place, is_guest),
        services.clock.time() - SEARCHED_DAYS * DAY_SECONDS,
    )
    folders = (asking.channel.folder, audience.folder) if command.target else ()
    turns = (find_turn(services.store, MessageRef(each, str(command.target)), since) for each in folders)
    turn = next(filter(None, turns), None)
    if not (turn and turn.record):
        return NOT_KEPT
    if turn.record.person.id != asking.sender.id:
        return NOT_YOURS
    if not turn.record.has_prompt:
        return "That question never reached my model."
    drawn_on = _DrawnOn(services, settings, platform, asking, audience, turn.record)
    parts = [_part(title, items) for title, items in drawn_on.sections(turn) if items]
    return "\n\n".join(["That answer was given the following. It may not have used all of it.", *parts])


class _DrawnOn:
    def __init__(
        self,
        services: Services,
        settings: Settings,
        platform: Platform,
        asking: Incoming,
        audience: Audience,
        record: TurnRecord,
    ) -> None:
        self._store, self._settings, self._platform = services.store, settings, platform
        self._asking, self._audience, self._record = asking, audience, record
        self._texts = Texts(services)
        self._may_see = cache(self._ask_platform)

    def sections(self, turn: PastTurn) -> Iterator[tuple[str, list[Item]]]:
        record, texts, platform = self._record, self._texts, self._record.channel.platform
        for person in record.people:
            owner = PersonRef(platform, person.id)
            is_own = owner == self._asking.sender
            facts = [self._readable(texts.fact(owner, each)) for each in person.facts]
            yield (
                "What I knew about you" if is_own else f"What I knew about {inline_code(person.name)}",
                facts,
            )
        yield "Notes", [self._readable(texts.note(platform, each)) for each in record.notes]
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

    def _readable(self, traced: Traced) -> Item:
        """An unlearned line is the asker's own. Anyone else may have made their memory private since."""
        if not (memory := traced.memory):
            return traced.item
        about = {memory.owner, *(each.id for each in memory.about if each.type == "user")}
        others = (
            PersonRef(self._record.channel.platform, each) for each in about - {"", self._asking.sender.id}
        )
        is_shielded = any(PREFERENCES.at(self._store, each).read().is_private for each in others)
        return traced.item if self._audience.may_read(memory) and not is_shielded else HIDDEN

    def _linked(self, ref: MessageRef) -> Item:
        here = self._asking.channel
        if ref.folder == self._audience.folder:
            return Item(note="one of your private questions")
        channel = (
            here
            if ref.folder == here.folder
            else here.model_copy(update={"id": channel_id_of(ref.folder), "is_dm": False})
        )
        if self._texts.tombstones.withhold(ref) or not (channel is here or self._may_see(channel)):
            return HIDDEN
        return Item(link=self._platform.link(channel, ref.ts))

    def _ask_platform(self, channel: Channel) -> bool:
        with suppress(PlatformError):
            is_open = policy.is_open(self._settings, self._platform.locate(channel, self._settings))
            return is_open and self._platform.can_see(self._asking.message.author, channel)
        return False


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
