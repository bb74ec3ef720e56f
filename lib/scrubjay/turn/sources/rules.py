"""What the operator and the admins have written for prompts: each `memory.md`, and `instructions`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from scrubjay.memory.context import Context
from scrubjay.memory.history.record import Reference, digest_of
from scrubjay.memory.workspace_memory import read_workspace_memory
from scrubjay.models.usage import NO_SERVER
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.rules.settings import EVERY_PLACE, Settings
from scrubjay.storage.store import Store
from scrubjay.tools.builtin.memory import may_edit_workspace
from scrubjay.turn.prompt import Excerpt, Fit, Priority, Section, Slot, Voice
from scrubjay.turn.sources.source import Item, Review, Source

IN_SEVERAL_SERVERS = (
    'You are in several servers. Call edit_workspace_memory with scope "server", '
    "unless the user asks for it in the others too."
)

SHARE = 0.4
"""Limit (The context window): Each `memory.md` and the `instructions` may take {}% together. Past it, the
longest are cut.
"""


def find(context: Context) -> list[Section]:
    """Return the rules, the widest first."""
    store, settings, place = context.workspace.store, context.settings, context.place
    server = place.channel.server
    names = [
        f"persona:{context.dm_server or ''}",
        *(f"memory:{each}" for each in (EVERY_PLACE, context.audience.open_server) if each),
    ]
    places = dict.fromkeys([EVERY_PLACE, server, place.parent, place.channel.id])
    names += [f"instructions:{each}" for each in places if each]
    with ThreadPoolExecutor(2) as pool:
        texts = list(pool.map(lambda name: _text_of(store, settings, server, name), names))
    excerpts = [_excerpt(name, text) for name, text in zip(names, texts, strict=True) if text]
    channel_id = f"This channel's id is {place.channel.id}."
    sections = [
        Section(
            "rules", excerpts, "", channel_id, channel_id, Slot.SYSTEM, Voice.OWN, Fit.EVENLY, share=SHARE
        )
    ]
    if may_edit_workspace(context) and _is_in_several_servers(context):
        sections.append(Section("several servers", [], when_empty=IN_SEVERAL_SERVERS, voice=Voice.OWN))
    return sections


def read(review: Review, references: Sequence[Reference]) -> list[Item]:
    items = []
    for reference in references:
        kind, _, place = reference.id.partition(":")
        text = _text_of(
            review.workspace.store, review.history.rule.settings, review.channel.server, reference.id
        )
        labels = {
            "memory": "memory.md" if place == EVERY_PLACE else "This server's memory.md",
            "persona": kind,
        }
        change = "changed since, to this" if text else "removed since"
        note = "" if digest_of(text) == reference.version else change
        items.append(Item(labels.get(kind, f"instructions.{place}"), text, note))
    return items


def _text_of(store: Store, settings: Settings, server: str | None, name: str) -> str:
    kind, _, place = name.partition(":")
    if kind == "memory":
        return read_workspace_memory(store, None if place == EVERY_PLACE else place)
    return settings.of(place or server).persona if kind == "persona" else settings.instructions.get(place, "")


def _excerpt(name: str, text: str) -> Excerpt:
    references = [Reference(source="rules", id=name, version=digest_of(text))]
    if name.startswith("persona:"):
        # The persona is part of the agent's own prompt, and is only recorded here.
        return Excerpt("", references=references, priority=Priority.REQUIRED)
    memory = "Workspace memory" if name == f"memory:{EVERY_PLACE}" else "This server's memory"
    title = memory if name.startswith("memory:") else "Instructions for this place"
    return Excerpt(text, f"# {title}", references=references, priority=Priority.REQUIRED, is_quoted=False)


def _is_in_several_servers(context: Context) -> bool:
    """Whether the bot is in several servers.

    Today's turns reveal any that the scheduled run has not listed yet.
    """
    channel = context.trigger.channel
    listed = DIRECTORY.at(context.workspace.store, channel.platform).read().server_names
    servers = {channel.server, *listed, *context.settings.servers, *context.today.servers}
    return len(context.workspace.backlogs) > 1 or len(servers - {NO_SERVER}) > 1


RULES = Source("rules", "Rules", find, read, is_optional=False)
