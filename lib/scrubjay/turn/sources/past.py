"""The exchanges that match the question, from this channel and the public ones."""

from collections.abc import Sequence
from datetime import UTC

from scrubjay.core.threads import side_by_side
from scrubjay.memory.archive import Found
from scrubjay.memory.context import Context
from scrubjay.memory.history.history import Fate
from scrubjay.memory.history.record import Reference
from scrubjay.memory.search.query import Query, asks
from scrubjay.text.terms import search_terms
from scrubjay.turn.prompt import Excerpt, Section, Voice
from scrubjay.turn.sources.source import NOT_FOR_YOU, Item, Review, Source, address, name_of, plain

MAX_LINE_CHARACTERS = 1500
"""Limit (Recall): A message from history is given up to {} characters. Past it, it is cut."""
SHARE = 0.6
"""Limit (The context window): Older messages may take {}%. Past it, what does not fit is skipped."""
TITLE = "# Older messages that may help\nThe oldest are first. Each exchange ends with its place and link."
ADVICE = (
    "If these answer the user, answer from them, and give the link that you used. "
    "A later message may overrule an earlier one."
)


def find(context: Context) -> list[Section]:
    found = [each for each in context.exchanges() if not each.is_kept]
    excerpts = excerpts_of([each for each in found if _tells_something(each, context.query())])
    return [Section("past", excerpts, TITLE, ADVICE, voice=Voice.OWN, share=SHARE)]


def excerpts_of(matches: Sequence[Found]) -> list[Excerpt]:
    """Write each line once, the best match's exchange first. Exchanges that share a line are joined."""
    leaders: dict[tuple[str, str], Found] = {}
    lines: dict[tuple[str, str], Found] = {}
    for match in matches:
        # A Discord thread's opening may be in two logs.
        exchange = {(each.message.ts, each.message.author.id): each for each in (match, *match.exchange)}
        leader = next((leaders[key] for key in exchange if key in leaders), match)
        leaders, lines = dict.fromkeys(exchange, leader) | leaders, lines | exchange
    in_order = sorted(lines, key=lambda key: (leaders[key].message.order, lines[key].message.order))
    positions = {key: position for position, key in enumerate(in_order)}
    return [_excerpt(line, leaders[key], positions[key]) for key, line in lines.items()]


def read(review: Review, references: Sequence[Reference]) -> list[Item]:
    refs = [each.message for each in references if each.message]
    folders, reader = {ref.folder for ref in refs}, review.reader
    places = reader.archive().places(folders) if reader else {}
    readable = {
        f
        for f in folders
        if not reader or places.get(f) or f == reader.audience.folder != review.channel.folder
    }
    looked_up = side_by_side(
        lambda f: review.history.find([r.ts for r in refs if r.folder == f], f), readable
    )
    found = dict(zip(readable, looked_up, strict=True))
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


def _tells_something(match: Found, query: Query) -> bool:
    """Whether it is more than a question that nobody has answered."""
    text = match.message.whole_text
    return len(match.exchange) > 1 or not (asks(text) or search_terms(text) == search_terms(query.text))


def _excerpt(line: Found, leader: Found, position: int) -> Excerpt:
    message, date = line.message, f"{leader.message.date.astimezone(UTC):%Y-%m-%d}"
    where = f"#{plain(leader.channel)}" if leader.channel.startswith("#") else plain(leader.channel)
    link = f", at {address(leader.link)}" if leader.link else ""
    own_date = f"{message.date.astimezone(UTC):%Y-%m-%d}"
    facts = ["a bot" if message.is_bot else "", own_date if own_date != date else ""]
    excerpt = Excerpt(
        message.whole_text,
        ", ".join(filter(None, [name_of(message.author), *facts])) + " wrote:",
        leader.link,
        [line.reference],
        position=position,
        footer=f"(on {date} in {where}{link})",
        message=message,
        is_close=leader.is_close,
    )
    return excerpt.clipped(MAX_LINE_CHARACTERS)


PAST = Source("past", "Older messages", find, read)
