"""What a person can see, hide and erase of what is kept about them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from pydantic import BaseModel

from scrubjay.core.chat import Command
from scrubjay.core.commands import CONFIRM, Button
from scrubjay.core.layout import Folder, MessageRef, server_in
from scrubjay.memory.context import Context
from scrubjay.memory.facts.access import PREFERENCES, Origins, OwnMemories, Preferences
from scrubjay.memory.facts.record import Memory
from scrubjay.memory.facts.unlearned import UNLEARNED, is_unlearned, line_id
from scrubjay.memory.history.history import History
from scrubjay.privacy.forget import Choice, Forget
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import DAY_SECONDS, by_person
from scrubjay.storage.records import Records
from scrubjay.text.enclosures import as_typed
from scrubjay.text.terms import terms
from scrubjay.turn.services import Services

PAGE_SIZE = 10
MAX_OFFERS = 10
ELSEWHERE = "Other people's notes about you in another server or a private channel can be shown there."
FORGET_WARNING = (
    "This erases everything that `memory show` lists here, but for admins' and helpers' notes, "
    "and cannot be undone. "
    "To erase only some of it, add a word or two, as in `memory forget about:my dog`."
)
OF_ADMINS = "Notes about you by an admin or a helper, which only whoever runs me can erase"
ANSWERS_GO_TOO = "I also stop reading my earlier answers that may have used it."
STILL_THERE = (
    "I no longer read the messages that it came from, or my answers that may have used it. "
    "They are still on {platform}, where you can delete yours, and in the log of whoever runs me."
)


class Answer(NamedTuple):
    text: str
    buttons: Sequence[Button] = ()


class _Offer(BaseModel):
    ids: set[str]
    command: MessageRef
    """The command that asked to forget.

    On Slack it may be a message that repeats the words, so it is withheld too.
    """


class _Offers(BaseModel):
    by_key: dict[str, _Offer] = {}


OFFERS = Records("offers", by_person, _Offers, keep_seconds=DAY_SECONDS)
"""What `/memory forget` has offered to erase. If it is lost, the command must be given again."""


def show(services: Services, settings: Settings, command: Command) -> str | Answer:
    incoming = command.incoming
    # The sync is here to pick up any fact that an operator has typed into a Letta block.
    services.catch_up_mirror(incoming.sender)
    every = _unlearned(services, command)[::-1] + _own(services, settings, command).current()
    may_forget = _may_forget(services, settings, command)

    def heading_of(memory: Memory) -> str:
        return _heading(memory) if may_forget(memory) else OF_ADMINS

    every.sort(key=lambda m: (not m.owner, not may_forget(m), m.scope.kind != "server", heading_of(m)))
    elsewhere = [] if incoming.channel.is_dm else [ELSEWHERE]
    if not every:
        return "\n\n".join(["I have nothing about you that can be shown here.", *elsewhere])
    pages, asked = math.ceil(len(every) / PAGE_SIZE), command.argument or command.target or ""
    page = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) <= 20 else 1
    shown = list(enumerate(every, 1))[(page - 1) * PAGE_SIZE :][:PAGE_SIZE]
    platform = services.platforms[incoming.channel.platform]
    sources = Origins(platform, History(services.store, settings), incoming.message.author, incoming.channel)
    # In Markdown, a list that does not start at 1 needs a blank line before it.
    parts = [
        "\n".join(
            [f"**{heading}**", "", *(f"{number}. {_line(each, sources.of(each))}" for number, each in own)]
        )
        for heading, own in groupby(shown, lambda item: heading_of(item[1]))
    ]
    buttons = [
        Button(f"Forget {number}", "memory erase", _key(each.id), is_dangerous=True)
        for number, each in shown
        if may_forget(each)
    ]
    if pages > 1:
        parts.append(f"Page {page} of {pages}.")
    if page < pages:
        buttons.append(Button("Next page", "memory show", str(page + 1)))
    return Answer("\n\n".join(parts + elsewhere), buttons)


def ask_to_forget(services: Services, settings: Settings, command: Command) -> str | Answer:
    if not command.argument:
        return Answer(FORGET_WARNING, [Button(CONFIRM, "memory forget confirm", is_dangerous=True)])
    services.catch_up_mirror(command.incoming.sender)
    own = _own(services, settings, command)
    every = *own.current(), *own.earlier(), *_unlearned(services, command)
    found = matching(command.argument, list(filter(_may_forget(services, settings, command), every)))
    if not found:
        return "I found no memory of yours with those words. `memory show` lists them all."
    key, offer = (
        _key(str(command.incoming.ref)),
        _Offer(ids={m.id for m in found}, command=command.incoming.ref),
    )

    def add(offers: _Offers) -> None:
        offers.by_key = dict(list((offers.by_key | {key: offer}).items())[-MAX_OFFERS:])

    OFFERS.at(services.store, command.incoming.sender).update(add)
    lines = [f"- {_line(memory)}" for memory in found[:PAGE_SIZE]]
    if len(found) > PAGE_SIZE:
        lines.append(f"- and {len(found) - PAGE_SIZE} more")
    text = "\n".join(["This erases the following, and cannot be undone:", *lines, "", ANSWERS_GO_TOO])
    return Answer(text, [Button(CONFIRM, "memory erase", key, is_dangerous=True)])


def forget_all(services: Services, settings: Settings, command: Command) -> str:
    # The sync picks up any line that an operator has typed into a Letta block, so that it is erased too.
    services.catch_up_mirror(command.incoming.sender)
    still_there = (
        f" {_still_there(command)}" if _forget(services, settings, command, lambda memory: True) else ""
    )
    elsewhere = "" if command.incoming.channel.is_dm else f"\n\n{ELSEWHERE}"
    is_any_left = bool(_own(services, settings, command).current())
    but = ", but for the notes that an admin wrote, and any helper's" if is_any_left else ""
    return f"Done. I have erased what `memory show` listed here{but}.{still_there}{elsewhere}"


def forget_some(services: Services, settings: Settings, command: Command) -> str:
    """Forget what a button names: one memory, or the matches that `ask_to_forget` has listed."""
    key, offers = command.target or command.argument, OFFERS.at(services.store, command.incoming.sender)
    offer = offers.read().by_key.get(key)

    def is_chosen(memory: Memory) -> bool:
        # Since the button was made, a pass may have learned a line, or replaced a fact.
        ids = {memory.id, memory.id_when_current, *map(line_id, memory.source)}
        return not offer.ids.isdisjoint(ids) if offer else key in map(_key, ids)

    has_erased = _forget(services, settings, command, is_chosen, [offer.command] if offer else [])
    offers.update(lambda saved: saved.by_key.pop(key, None))
    if not has_erased:
        return "That is gone already, or this button is too old. `memory show` lists what I have now."
    return f"Done. I have erased that. {_still_there(command)}"


def switch_private(services: Services, settings: Settings, command: Command) -> str:
    if _switch(services, command, "is_private").is_private:
        return (
            "Your memory, and the notes about you, now load only for your own messages. "
            "Give this command again to undo that."
        )
    return "Your memory loads again when someone mentions you."


def switch_paused(services: Services, settings: Settings, command: Command) -> str:
    if not _switch(services, command, "is_paused").is_paused:
        is_on = settings.of(command.incoming.channel.server).learning
        return "I learn from what you tell me again." if is_on else "Resumed, but learning is off."
    UNLEARNED.at(services.store, command.incoming.sender).update(lambda unlearned: unlearned.lines.clear())
    return "I have stopped learning about you, and keep what I know. Give this command again to resume."


def matching(text: str, memories: Sequence[Memory]) -> list[Memory]:
    """Return the memories that have the most of the text's words."""
    wanted = set(terms(text))
    if not wanted:
        return [each for each in memories if f" {text.casefold()} " in f" {each.text.casefold()} "]
    shared = [len(wanted.intersection(terms(each.text))) for each in memories]
    most = max([1, *shared])
    return [each for each, count in zip(memories, shared, strict=True) if count == most]


def _forget(
    services: Services,
    settings: Settings,
    command: Command,
    is_chosen: Callable[[Memory], bool],
    said_in: Sequence[MessageRef] = (),
) -> bool:
    own, forget = _own(services, settings, command), Forget(services, command.incoming.sender)
    may_forget = _may_forget(services, settings, command)

    def is_theirs(memory: Memory) -> bool:
        return may_forget(memory) and own.covers(memory)

    choice = Choice(lambda each: is_chosen(each) and is_theirs(each), takes_along=is_theirs, said_in=said_in)
    # Whoever finishes it after a crash cannot answer the command, whose token is not kept.
    by_dm = command.incoming.destination.model_copy(
        update={"private": True, "follows": "nothing", "route": {}}
    )
    return forget.run(own.files, choice, tell=by_dm)


def _may_forget(services: Services, settings: Settings, command: Command) -> Callable[[Memory], bool]:
    """Return the test of what this person may forget. Each note is judged by the admins of its own server."""
    incoming = command.incoming

    def may_forget(memory: Memory) -> bool:
        server = server_in(Folder(memory.channel)) or incoming.channel.server or memory.scope.book
        return services.authority(settings, server).may_forget(incoming.sender.id, memory)

    return may_forget


def _switch(services: Services, command: Command, name: str) -> Preferences:
    given = command.incoming.ref

    def switch(preferences: Preferences) -> None:
        if preferences.switched_by not in (str(given), given.ts):
            setattr(preferences, name, not getattr(preferences, name))
            preferences.switched_by = str(given)

    return PREFERENCES.at(services.store, command.incoming.sender).update(switch)


def _own(services: Services, settings: Settings, command: Command) -> OwnMemories:
    context = Context(services, command.incoming.model_copy(update={"private": True}))
    return OwnMemories(
        services.memories, context.trigger.sender, context.platform, settings, context.memory_access
    )


def _unlearned(services: Services, command: Command) -> list[Memory]:
    return [line.as_memory() for line in UNLEARNED.at(services.store, command.incoming.sender).read().lines]


def _key(name: str) -> str:
    """Make a key that is short enough for a button, and easy to type in a terminal."""
    return str(int(hashlib.sha256(name.encode()).hexdigest()[:10], 16))


def _line(memory: Memory, source: str = "") -> str:
    facts = [
        f"{memory.date:%Y-%m-%d}" if memory.date else "",
        source or ("from whoever runs me" if memory.origin == "operator" else ""),
        "no longer current" if memory.superseded_by else "",
    ]
    return " · ".join(filter(None, [as_typed(memory.text), ", ".join(filter(None, facts))]))


def _heading(memory: Memory) -> str:
    if is_unlearned(memory):
        return "Said lately, and not yet learned from"
    if not memory.owner:
        return "Notes about you, or from your words"
    known = {"server": "Said in public", "personal": "Said in DMs and private questions"}
    return known.get(memory.scope.kind) or f"Said in the private channel {memory.scope.book}"


def _still_there(command: Command) -> str:
    return STILL_THERE.format(platform=command.incoming.channel.platform.capitalize())
