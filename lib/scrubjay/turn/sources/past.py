"""Older messages, of this channel and the public ones, for a question that plainly asks about the past."""

import re
from collections.abc import Sequence
from datetime import UTC

from scrubjay.memory.archive import Found, Wanted
from scrubjay.memory.context import Context
from scrubjay.memory.history.history import Fate
from scrubjay.memory.history.record import Reference
from scrubjay.turn.prompt import Excerpt, Section, Voice
from scrubjay.turn.sources.source import NOT_FOR_YOU, Item, Review, Source, address, name_of, plain

MAX_LINES = 6
SEARCHED_LINES = 18
"""More than a prompt takes, since some are in its conversation already."""
MAX_LINE_CHARACTERS = 800
MAX_QUERY_CHARACTERS = 2000
EMBED_SECONDS = 3
ADVICE = "If these answer the user, answer from them, and give the link that you used."

_ASKS_ABOUT_THE_PAST = re.compile(
    r"(?i)\b(?:wh(?:at|o|en|ere|y|ich)|how)\b.{0,60}\b(?:did|was|were|had|said|told|decided|agreed|mentioned|"
    r"suggested|recommended|proposed|posted|shared|asked|wrote|happened|chose|picked)\b"
    r"|(?:^|[.!?,] )\W*(?:did(?:n.t)?|was(?:n.t)?|were(?:n.t)?|ha(?:s|ve)(?:n.t)? (?:we|any\w+|some\w+)) "
    r"|\b(?:remind me (?:wh\w+|how)|(?:remember|recall) (?:wh\w+|how|if))\b"
    r"|\bwe (?:discussed|talked about|decided|agreed)\b"
    r"|\b(?:earlier|previously|ago|yesterday|last (?:time|week|month|year))\b.{0,200}\?"
)


def find(context: Context) -> list[Section]:
    if not asks_about_the_past(query := context.trigger.message.whole_text[:MAX_QUERY_CHARACTERS]):
        return []
    # The bot's own answers, and the same question from others, would crowd out what was really said.
    found = context.archive().search(
        query, SEARCHED_LINES, Wanted(without_bots=True, embed_seconds=EMBED_SECONDS)
    )
    excerpts = [_excerpt(each) for each in found if not _is_only_such_a_question(each.message.whole_text)]
    return [
        Section("past", excerpts, "# Older messages that may help", ADVICE, voice=Voice.OWN, most=MAX_LINES)
    ]


def read(review: Review, references: Sequence[Reference]) -> list[Item]:
    refs = [each.message for each in references if each.message]
    folders, reader = {ref.folder for ref in refs}, review.reader
    places = reader.archive().places(folders) if reader else {}
    readable = {
        f
        for f in folders
        if not reader or places.get(f) or f == reader.audience.folder != review.channel.folder
    }
    found = {f: review.history.find([ref.ts for ref in refs if ref.folder == f], f) for f in readable}
    items = []
    for ref in refs:
        checked, place = found.get(ref.folder, {}).get(ref.ts), places.get(ref.folder)
        if not checked:
            items.append(Item(note=Fate.ERASED if ref.folder in readable else NOT_FOR_YOU))
        elif reader and place and checked.message:
            items.append(Item.of(checked)._replace(link=reader.platform.link(place.channel, ref.ts)))
        else:
            items.append(Item.of(checked))
    return items


def _excerpt(found: Found) -> Excerpt:
    message = found.message
    where = f"#{plain(found.channel)}" if found.channel.startswith("#") else plain(found.channel)
    link = f", at {address(found.link)}" if found.link else ""
    heading = f"On {message.date.astimezone(UTC):%Y-%m-%d} in {where}{link}, {name_of(message.author)} wrote:"
    excerpt = Excerpt(
        message.whole_text,
        heading,
        found.link,
        [found.reference],
        position=message.date.timestamp(),
        message=message,
    )
    return excerpt.clipped(MAX_LINE_CHARACTERS)


def asks_about_the_past(text: str) -> bool:
    """Recognise such a question, in English only."""
    return bool(_ASKS_ABOUT_THE_PAST.search(text))


def _is_only_such_a_question(text: str) -> bool:
    return bool(re.fullmatch(r"[^.!?\n]{1,200}\?\W*", text)) and asks_about_the_past(text)


PAST = Source("past", "Older messages", find, read)
